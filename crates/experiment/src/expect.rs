//! The `[expect]` table: bounds on metrics.

use crate::metric::{Metric, Unit};
use crate::result::Run;
use crate::scenario::Invalid;
use crate::scenario::units::{plain, written_as};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Metric names, each with a bound such as `"< 2000"` or a list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Expect(Map<String, Value>);

impl schemars::JsonSchema for Expect {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Expect".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let property = |metric: &Metric| {
            let schema = json!({ "description": metric.meaning(), "type": ["string", "array"] });
            (metric.name().to_owned(), schema)
        };
        let properties: Map<_, _> = Metric::ALL.iter().map(property).collect();
        schemars::json_schema!({ "type": "object", "additionalProperties": false, "properties": properties })
    }
}

/// How a metric must relate to a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// `<`
    Below,
    /// `<=`
    AtMost,
    /// `==`
    Exactly,
    /// `>=`
    AtLeast,
    /// `>`
    Above,
}

impl Relation {
    /// Longer signs first, so that each is found before its own prefix.
    const SIGNS: [(&str, Self); 6] = [
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("==", Self::Exactly),
        ("<", Self::Below),
        (">", Self::Above),
        ("=", Self::Exactly),
    ];

    fn sign(self) -> &'static str {
        Self::SIGNS.iter().find(|(_, relation)| *relation == self).map_or("", |(sign, _)| sign)
    }

    fn strip(text: &str) -> Option<(Self, &str)> {
        Self::SIGNS
            .iter()
            .find_map(|(sign, relation)| Some((*relation, text.strip_prefix(sign)?.trim())))
    }

    fn from_value(value: &Value) -> Result<Self, String> {
        Self::strip(&plain(value))
            .map(|found| found.0)
            .ok_or_else(|| format!("{value} is not a relation"))
    }

    fn to_value(self) -> Value {
        self.sign().into()
    }
}

written_as!(Relation, { "type": "string" });

/// One bound on one metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// The metric.
    pub metric: Metric,
    /// How it must relate to the limit.
    pub relation: Relation,
    /// The limit, in the metric's unit.
    pub limit: f64,
}

/// How a bound fared over the repeats of a case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    /// The bound.
    #[serde(flatten)]
    pub bound: Bound,
    /// The least favourable value.
    pub worst: Option<f64>,
    /// Whether that value is only a lower bound.
    pub lower_bound: bool,
    /// Whether that value includes what the unfinished messages would add.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub projected: bool,
    /// Whether it held in every repeat; `None` when a repeat lacks the metric.
    pub met: Option<bool>,
}

impl Expect {
    /// Whether nothing is expected.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bounds. A validated scenario has no malformed one to leave out.
    pub fn bounds(&self) -> Vec<Bound> {
        self.parse().flatten().collect()
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        self.parse().try_for_each(|bound| bound.map(drop))
    }

    fn parse(&self) -> impl Iterator<Item = Result<Bound, Invalid>> {
        self.0.iter().flat_map(|(name, value)| {
            let texts = value.as_array().filter(|list| !list.is_empty());
            texts.map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(move |text| {
                Bound::parse(name, &plain(text))
                    .map_err(|e| Invalid::new(format!("expect.{name}"), e))
            })
        })
    }
}

impl Bound {
    fn parse(name: &str, text: &str) -> Result<Self, String> {
        let metric = name.parse::<Metric>().map_err(|error| error.to_string())?;
        let (relation, limit) = Relation::strip(text)
            .ok_or_else(|| format!("start with <, <=, ==, >= or >, as in \"<= {text}\""))?;
        let number =
            |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        let limit = match (metric.unit(), number(limit)) {
            (Unit::Share, Some(share)) if share > 1.0 => {
                return Err(format!("{limit} would be {}%; write \"{text}%\"", share * 100.0));
            }
            (_, Some(number)) => Some(number),
            (Unit::Share, None) => limit.strip_suffix('%').and_then(number).map(|n| n / 100.0),
            (Unit::Millis, None) => {
                ackwise_snapshot::duration::parse(limit).ok().map(|time| time.as_secs_f64() * 1e3)
            }
            _ => None,
        };
        let example = match metric.unit() {
            Unit::Share => "10%",
            Unit::Millis => "2000\" or \"< 2s",
            Unit::Count | Unit::PerSecond => "1200",
        };
        let limit = limit.ok_or_else(|| format!("write a bound like \"< {example}\""))?;
        Ok(Self { metric, relation, limit })
    }

    /// Whether `value` meets it. A value known only as a lower bound meets no upper limit.
    pub fn admits(&self, value: f64, lower_bound: bool) -> bool {
        match self.relation {
            Relation::Below => value < self.limit && !lower_bound,
            Relation::AtMost => value <= self.limit && !lower_bound,
            Relation::Exactly => value == self.limit && !lower_bound,
            Relation::AtLeast => value >= self.limit,
            Relation::Above => value > self.limit,
        }
    }

    /// What it asks of its metric, such as `< 2.00 s`.
    pub fn condition(&self) -> String {
        format!("{} {}", self.relation.sign(), self.metric.show(self.limit))
    }

    /// Checks every repeat, on what it would come to if its unfinished messages ran their course.
    pub fn check(self, runs: &[Run]) -> Checked {
        let projection = |run: &Run| run.projected.get(&self.metric).copied();
        let values: Vec<(f64, bool)> = runs
            .iter()
            .filter_map(|run| match projection(run) {
                Some(value) => Some((value, false)),
                None => {
                    Some((*run.metrics.get(&self.metric)?, run.lower_bounds.contains(&self.metric)))
                }
            })
            .collect();
        let badness = |&(value, lower_bound): &(f64, bool)| {
            let excess = match self.relation {
                Relation::Below | Relation::AtMost => value,
                Relation::Exactly => (value - self.limit).abs(),
                Relation::AtLeast | Relation::Above => -value,
            };
            (!self.admits(value, lower_bound), excess)
        };
        let worst =
            values.iter().copied().reduce(|a, b| if badness(&b) > badness(&a) { b } else { a });
        let met = worst.map(|(value, lower_bound)| self.admits(value, lower_bound));
        Checked {
            bound: self,
            worst: worst.map(|worst| worst.0),
            lower_bound: worst.is_some_and(|worst| worst.1),
            projected: runs
                .iter()
                .filter_map(projection)
                .any(|value| Some((value, false)) == worst),
            met: met.filter(|&met| !met || values.len() == runs.len()),
        }
    }
}

impl std::fmt::Display for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.metric, self.condition())
    }
}
