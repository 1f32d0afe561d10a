//! What a run's agent did, and what it spent.

use datapalate_records::Spent;
use datapalate_records::trajectory::{Entry, Event};
use rusqlite::{OptionalExtension, params};

use crate::json::{Json, record};
use crate::{Error, RunId, Store};

/// An amount of one of a run's budgets.
#[derive(Clone, Copy, Debug)]
pub struct Charge<'a> {
    pub run: RunId,
    pub meter: &'a str,
    /// Names the work. A run pays for it once.
    pub request: Option<&'a str>,
    pub amount: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reservation {
    /// To be settled or refunded.
    Held(i64),
    AlreadyPaid,
    Refused {
        left: f64,
    },
}

impl Store {
    pub fn put_event(&self, run: RunId, event: &Event) -> Result<(), Error> {
        let now = format!("{:.3}", jiff::Timestamp::now());
        self.database().execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?)",
            params![run.0, now, Json(event)],
        )?;
        Ok(())
    }

    pub fn trajectory(&self, run: RunId) -> Result<Vec<Entry>, Error> {
        let database = self.database();
        let mut query =
            database.prepare("SELECT time, event FROM events WHERE run = ? ORDER BY id")?;
        let events = query
            .query_map([run.0], |row| Ok(Entry { time: row.get(0)?, event: record(row, 1)? }))?;
        Ok(events.collect::<Result<_, _>>()?)
    }

    /// Holds the amount, if the meter stays within `most`. One transaction checks and spends.
    pub fn hold(&self, charge: Charge, most: f64) -> Result<Reservation, Error> {
        let (Charge { run, meter, request, amount }, database) = (charge, self.database());
        let transaction = database.unchecked_transaction()?;
        let paid = "SELECT id FROM charges WHERE run = ? AND meter = ? AND request = ? AND settled";
        let paid = transaction.query_row(paid, params![run.0, meter, request], |_| Ok(()));
        if paid.optional()?.is_some() {
            return Ok(Reservation::AlreadyPaid);
        }
        let spent = "SELECT total(amount) FROM charges WHERE run = ? AND meter = ?";
        let spent: f64 = transaction.query_row(spent, params![run.0, meter], |row| row.get(0))?;
        if spent + amount > most {
            return Ok(Reservation::Refused { left: (most - spent).max(0.0) });
        }
        let insert = "INSERT INTO charges VALUES (NULL, ?, ?, NULL, ?, false)";
        transaction.execute(insert, params![run.0, meter, amount])?;
        let id = transaction.last_insert_rowid();
        transaction.commit()?;
        Ok(Reservation::Held(id))
    }

    /// Gives a held amount back and, if the work was done, charges what it really took.
    pub fn release(&self, held: i64, spent: Option<Charge>) -> Result<(), Error> {
        let database = self.database();
        let transaction = database.unchecked_transaction()?;
        transaction.execute("DELETE FROM charges WHERE id = ?", [held])?;
        spent.map(|charge| settle(&transaction, charge)).transpose()?;
        Ok(transaction.commit()?)
    }

    /// Charges what is spent already. For a named request, the amount replaces the earlier one.
    pub fn charge(&self, charge: Charge) -> Result<(), Error> {
        settle(&self.database(), charge)
    }

    /// Each meter's total, reservations included.
    pub fn spent(&self, run: RunId) -> Result<Spent, Error> {
        let database = self.database();
        let mut query = database
            .prepare("SELECT meter, total(amount) FROM charges WHERE run = ? GROUP BY meter")?;
        let totals = query.query_map([run.0], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(totals.collect::<Result<_, _>>()?)
    }
}

fn settle(database: &rusqlite::Connection, charge: Charge) -> Result<(), Error> {
    let Charge { run, meter, request, amount } = charge;
    let insert = "INSERT OR REPLACE INTO charges VALUES (NULL, ?, ?, ?, ?, true)";
    database.execute(insert, params![run.0, meter, request, amount])?;
    Ok(())
}
