//! Rows that repeat another, and rows that contradict one.

use std::collections::HashMap;

use datapalate_records::audit::Cause;
use datapalate_tasks::claim::Claim;
use datapalate_tasks::{Kind, Row, composed};
use serde_json::Value;

use crate::Finding;
use crate::finding::{LIKELY, quoted};

pub struct Repeats {
    /// Each row that repeats one, with the first of them.
    copies: Vec<(usize, usize)>,
    /// Rows that ask the same and do not all agree, each with its answer.
    disputes: Vec<Vec<(usize, u64)>>,
}

impl Repeats {
    pub fn among(kind: &dyn Kind, rows: &[Row]) -> Self {
        let (mut firsts, mut copies, mut asking) =
            (HashMap::new(), Vec::new(), HashMap::<_, Vec<_>>::new());
        for (at, row) in rows.iter().enumerate() {
            let content = composed(&Value::from(kind.fields(row)).to_string());
            let first = *firsts.entry(content).or_insert(at);
            copies.extend((first != at).then_some((at, first)));
            if let Some(Claim { request, answer }) = Claim::of(kind, row) {
                asking.entry(request).or_default().push((at, answer));
            }
        }
        let is_dispute =
            |all: &Vec<(usize, u64)>| all.iter().any(|(_, answer)| *answer != all[0].1);
        Self { copies, disputes: asking.into_values().filter(is_dispute).collect() }
    }

    /// It comes last, and in a dispute sides with the row that is least suspected so far.
    pub fn judge(&self, kind: &dyn Kind, rows: &[Row], names: &[String], findings: &mut [Finding]) {
        for dispute in &self.disputes {
            let suspicion = |side: &&(usize, u64)| findings[side.0].suspicion;
            let least = dispute.iter().min_by(|a, b| suspicion(a).total_cmp(&suspicion(b)));
            let Some(&(best, right)) = least else { continue };
            let rival = dispute.iter().find(|(_, answer)| *answer != right).map_or(best, |it| it.0);
            for &(at, answer) in dispute {
                let (other, finding) =
                    (if answer == right { rival } else { best }, &mut findings[at]);
                let said = quoted(&kind.answer(&rows[other]));
                finding.note(
                    Cause::Contradiction,
                    format!("The same request has the answer {said} in {}.", names[other]),
                );
                finding.is_past_mending |= answer != right;
                if answer != right && !finding.is_unchecked {
                    finding.suspicion = finding.suspicion.max(LIKELY);
                }
            }
        }
        for (at, first) in &self.copies {
            findings[*at].note(Cause::Duplicate, format!("It repeats {}.", names[*first]));
        }
    }
}
