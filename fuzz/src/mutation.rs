//! Edits that leave JSON well-formed. Nearly every edit of bytes ends at the JSON parser.

use super::CANARY;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use serde_json::{Value, json};

/// Edits the `size` bytes at the start of `buffer`, and returns their new size. `None` leaves the
/// edit to libFuzzer, as it does for one in four and for whatever is not JSON.
pub fn mutate_json(buffer: &mut [u8], size: usize, most: usize, seed: u32) -> Option<usize> {
    let mut random = Generator::seed_from_u64(seed.into());
    if random.random_ratio(1, 4) {
        return None;
    }
    let mut document: Value = serde_json::from_slice(&buffer[..size]).ok()?;
    for _ in 0..random.random_range(1..=4) {
        edit(&mut document, &mut random);
    }
    let text = document.to_string();
    buffer[..most].get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(text.len())
}

fn edit(value: &mut Value, random: &mut Generator) {
    let goes_deeper = random.random_ratio(11, 12);
    match value {
        Value::Array(items) if !items.is_empty() => {
            let index = random.random_range(0..items.len());
            match random.random_range(0..3) {
                _ if goes_deeper => edit(&mut items[index], random),
                0 => items.truncate(index),
                1 => items.push(items[index].clone()),
                _ => items.swap(0, index),
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            let key = fields.keys().nth(random.random_range(0..fields.len())).unwrap().clone();
            if goes_deeper {
                edit(&mut fields[&key], random);
            } else if let Some(removed) = fields.remove(&key).filter(|_| random.random()) {
                fields.insert(key + CANARY, removed);
            }
        }
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = edge(value, random),
    }
}

/// A value at the edge of its type, which is mostly the type of `old`.
fn edge(old: &Value, random: &mut Generator) -> Value {
    let numbers = json!([0, 1, -1, 1000, i32::MAX, u32::MAX, i64::MAX, i64::MIN, u64::MAX]);
    let fractions = json!([0.0, 0.5, -7.5, 5e-324, 1e-9, 1e19, 1e308, -1e308]);
    let times = json!(["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "9999-12-30T00:00:00Z"]);
    let texts = json!(["", "é", "0s", "1ns", "168h", "max", "2.9.0", "$JS.>", CANARY]);
    let choices = match old {
        Value::Number(number) if number.is_f64() => fractions,
        Value::Number(_) => numbers,
        Value::String(text) if text.ends_with('Z') => times,
        Value::String(_) if random.random() => return CANARY.into(),
        Value::String(_) => texts,
        _ => json!([0, 1, u64::MAX, "1s", CANARY, [], [CANARY], {}, null]),
    };
    choices.as_array().unwrap().choose(random).unwrap().clone()
}
