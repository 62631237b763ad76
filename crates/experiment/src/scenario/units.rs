//! Durations, shares, sizes and rates as people write them.

use ackwise_snapshot::duration;
use serde_json::Value;
use std::fmt;
use std::time::Duration;

/// Implements serde and the schema for a type with `from_value` and `to_value`.
macro_rules! written_as {
    ($type:ident, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                let value = <serde_json::Value as serde::Deserialize>::deserialize(source)?;
                Self::from_value(&value).map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&self.to_value(), sink)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as;

/// A value as the user typed it, without quotes.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// The longest duration in a scenario. A run's clock holds several of them.
pub(crate) const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

/// A duration such as `"500ms"` or `"1m30s"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Duration);

impl Time {
    /// Whole milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// The length in seconds.
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }

    pub(crate) fn from_value(value: &Value) -> Result<Self, String> {
        match duration::parse(&plain(value)).map_err(|error| error.to_string())? {
            long if long > LONGEST => Err(format!("{value} is past the limit of 7 days")),
            duration => Ok(Self(duration)),
        }
    }

    fn to_value(self) -> Value {
        self.to_string().into()
    }
}

written_as!(Time, {
    "description": "A duration such as \"500ms\", \"1m30s\" or \"1.5h\".",
    "anyOf": [{ "type": "string" }, { "const": 0 }]
});

impl From<Time> for Duration {
    fn from(time: Time) -> Self {
        time.0
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration::format(self.0))
    }
}

/// A share from 0 to 1, written `0.05` or `"5%"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl Share {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = plain(value);
        let percent = text.strip_suffix('%');
        match (percent.unwrap_or(&text).trim().parse::<f64>(), percent) {
            (Ok(share @ 0.0..=100.0), Some(_)) => Ok(Self(share / 100.0)),
            (Ok(share @ 0.0..=1.0), None) => Ok(Self(share)),
            (Ok(share @ 1.0..=100.0), None) => Err(format!(
                "a share runs from 0 to 1, so {text} would be {}%; write \"{text}%\" or {}",
                share * 100.0,
                share / 100.0
            )),
            _ => Err(format!("{value} is not a share; write one like 0.05 or \"5%\", up to 100%")),
        }
    }

    fn to_value(self) -> Value {
        self.0.into()
    }
}

written_as!(Share, {
    "description": "A share such as 0.05 or \"5%\".",
    "anyOf": [{ "type": "number", "minimum": 0, "maximum": 1 }, { "type": "string" }]
});

/// A number of bytes, written `128` or `"1KiB"`. As in the `nats` CLI, `KB` is 1024 too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    pub(crate) fn from_value(value: &Value) -> Result<Self, String> {
        let text = plain(value).to_lowercase();
        let stem = text.trim_end_matches('b');
        let binary = if stem.ends_with(['k', 'm', 'g', 't']) { format!("{stem}ib") } else { text };
        let size = binary.parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0))
            .map_err(|_| format!("{value} is not a size; write one like 128 or \"1KiB\""))
    }

    fn to_value(self) -> Value {
        self.0.into()
    }
}

written_as!(Size, {
    "description": "Bytes, such as 128 or \"1KiB\".",
    "anyOf": [{ "type": "integer", "minimum": 0 }, { "type": "string" }]
});

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

/// How fast to publish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Messages a second, on a plan. Zero only drains the backlog.
    PerSecond(f64),
    /// As fast as the server stores.
    Max,
}

impl Rate {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = plain(value);
        match text.trim_end_matches("/s").parse::<f64>() {
            Ok(rate @ 0.0..=f64::MAX) => Ok(Self::PerSecond(rate)),
            _ if text.eq_ignore_ascii_case("max") => Ok(Self::Max),
            _ => Err(format!("{value} is not a rate; write messages a second, or \"max\"")),
        }
    }

    fn to_value(self) -> Value {
        match self {
            Self::PerSecond(rate) => rate.into(),
            Self::Max => "max".into(),
        }
    }
}

written_as!(Rate, { "anyOf": [{ "type": "number", "minimum": 0 }, { "const": "max" }] });
