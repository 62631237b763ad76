//! The saved forms. Each is turned into the API's JSON, which is then read in one way.

mod json;
mod nack;
mod pasted;

use crate::{Error, Saved};
use jiff::Timestamp;
use serde_json::Value;

pub(crate) fn read(text: &str) -> Result<Saved, Error> {
    // Chat tools and wikis turn the CLI's alignment into no-break spaces.
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " ")
        .replace('\u{feff}', "");
    if text.contains('\0') {
        let message = "is not text, or is UTF-16 with no byte-order mark; save it as UTF-8";
        return Err(Error::Syntax(message.into()));
    }
    // `jq -C`, `script` and CI logs leave colour codes in.
    let text = anstream::adapter::strip_str(&text).to_string();
    let mut saved = Saved::default();
    let (documents, prose) = if nack::is_yaml(&text) {
        (nack::documents(&text)?, String::new())
    } else {
        json::split(&text)?
    };
    for document in &documents {
        json::collect(document, &json::Outer::default(), &mut saved)?;
    }
    pasted::collect(&prose, &mut saved)?;
    match saved == Saved::default() {
        true if documents.iter().any(json::is_listing) => Err(Error::EmptyListing),
        true => Err(Error::NoConsumer),
        false => Ok(saved),
    }
}

pub(crate) fn read_value(value: &Value, now: Timestamp) -> Result<Saved, Error> {
    let mut saved = Saved::default();
    json::collect(value, &json::Outer { account: None, now: Some(now) }, &mut saved)?;
    Ok(saved)
}
