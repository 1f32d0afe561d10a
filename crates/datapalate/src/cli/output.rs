//! A command's result in both its forms, with the exit status.

use crate::commands::Kept;
use crate::{Error, Shown};
use datapalate_report::shareable;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::text::Text;

pub const FAILED: u8 = 1;
pub const BAD_INPUT: u8 = 2;
pub const GATE_FAILED: u8 = 3;

pub struct Output {
    pub json: Value,
    pub text: String,
    pub status: u8,
}

impl Output {
    pub fn new<T: Serialize>(result: &T, describe: impl Fn(&T) -> Text) -> Result<Self, Error> {
        Ok(Self { json: serde_json::to_value(result)?, text: describe(result).finish(), status: 0 })
    }

    pub fn kept<T: Serialize>(
        kept: &Kept<T>,
        describe: impl Fn(&T) -> Text,
    ) -> Result<Self, Error> {
        let mut output = Self::new(kept, |kept| describe(&kept.result))?;
        output.text.extend(kept.report.iter().map(|file| format!("\nThe report is in {file}\n")));
        Ok(output)
    }

    pub fn failure(error: &Error) -> Self {
        let mut json = json!({"error": error.to_string()});
        if let Error::Tasks(datapalate_tasks::Error::Rows(problems)) = error {
            (json["errors"], json["error_count"]) = (json!(problems.first), json!(problems.count));
        }
        Self {
            json,
            text: String::new(),
            status: if error.is_input() { BAD_INPUT } else { FAILED },
        }
    }

    /// With no key in its JSON, and no path unless `shown` says so.
    pub fn shared(self, shown: Shown) -> Result<Self, Error> {
        Ok(Self { json: shareable(self.json, shown)?, ..self })
    }

    pub fn unless(self, is_sound: bool, status: u8) -> Self {
        Self { status: if is_sound { 0 } else { status }, ..self }
    }
}
