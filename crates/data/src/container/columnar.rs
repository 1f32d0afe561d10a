//! What Parquet and Arrow share in turning their values into JSON.

use serde_json::{Map, Value, json};

use crate::limits::{MAX_ROW_BYTES, row_too_large};

/// Counts a row's bytes while it is converted.
#[derive(Default)]
pub(super) struct RowSize {
    pub bytes: usize,
}

impl RowSize {
    pub fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > MAX_ROW_BYTES { Err(row_too_large()) } else { Ok(()) }
    }
}

pub(super) fn insert_once(
    object: &mut Map<String, Value>,
    key: String,
    value: Value,
) -> Result<(), String> {
    if object.contains_key(&key) {
        return Err(format!("the name `{key:.60}` appears twice; keep one of them"));
    }
    object.insert(key, value);
    Ok(())
}

/// Old writers leave text unmarked. Other bytes become something that cannot pass for text.
pub(super) fn bytes_value(bytes: &[u8]) -> Value {
    std::str::from_utf8(bytes).map_or_else(|_| json!({"bytes": bytes.len()}), Value::from)
}

/// Widening would turn 0.1 into 0.10000000149011612.
pub(super) fn float_value(number: f32) -> Value {
    number.to_string().parse::<f64>().map_or(Value::Null, Value::from)
}
