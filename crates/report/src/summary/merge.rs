//! Sentences that differ only in their figures, told as one with ranges.

/// A sentence, cut into its words and the figures between them.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    words: Vec<String>,
    /// The least and the greatest of each figure.
    figures: Vec<[Figure; 2]>,
}

/// A number as written, with the unit of time that follows it.
#[derive(Clone, Debug, PartialEq)]
struct Figure {
    number: String,
    unit: &'static str,
    size: f64,
}

impl Figure {
    /// The figure that `text` starts with.
    fn at(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('≥').unwrap_or(text);
        let end = digits.find(|c: char| !c.is_ascii_digit() && !".,".contains(c));
        let bare = digits[..end.unwrap_or(digits.len())].trim_end_matches(['.', ',']);
        let value: f64 = bare.replace(',', "").parse().ok()?;
        let (number, rest) = text.split_at(text.len() - digits.len() + bare.len());
        let follows =
            |unit| rest.strip_prefix(unit).is_some_and(|r| !r.starts_with(char::is_alphanumeric));
        let (unit, scale) = [(" ms", 1.0), (" s", 1e3)]
            .into_iter()
            .find(|unit| follows(unit.0))
            .unwrap_or(("", 1.0));
        Some(Self { number: number.into(), unit, size: value * scale })
    }
}

impl Pattern {
    pub(super) fn new(sentence: &str) -> Self {
        let (mut words, mut figures) = (Vec::new(), Vec::new());
        let mut rest = sentence;
        // Digits within a word, as in `p99`, are no figure.
        while let Some((start, figure)) = (rest.match_indices([' ', '(', '±']))
            .find_map(|(at, sign)| Some((at + sign.len(), Figure::at(&rest[at + sign.len()..])?)))
        {
            words.push(rest[..start].to_owned());
            rest = &rest[start + figure.number.len() + figure.unit.len()..];
            figures.push([figure.clone(), figure]);
        }
        words.push(rest.to_owned());
        Self { words, figures }
    }

    /// Takes in `other`, if only its figures differ.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        if self.words != other.words {
            return false;
        }
        for ([least, greatest], [low, high]) in self.figures.iter_mut().zip(&other.figures) {
            if low.size < least.size {
                least.clone_from(low);
            }
            if high.size > greatest.size {
                greatest.clone_from(high);
            }
        }
        true
    }

    pub(super) fn sentence(&self) -> String {
        let figures = self.figures.iter().map(|[a, b]| {
            if a == b {
                format!("{}{}", a.number, a.unit)
            } else if a.unit == b.unit && !b.number.starts_with('≥') {
                format!("{}–{}{}", a.number, b.number, b.unit)
            } else {
                format!("{}{} to {}{}", a.number, a.unit, b.number, b.unit)
            }
        });
        self.words.iter().zip(figures.chain([String::new()])).map(|(w, f)| w.clone() + &f).collect()
    }
}
