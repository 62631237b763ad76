//! Every message from its plan to its first delivery, in twelve bytes each.

use crate::Nanos;

const PAGE: usize = 1024;
const STATE_SHIFT: u32 = 61;
const DELIVERED: u64 = 1 << 63;
const PLANNED_MASK: u64 = (1 << STATE_SHIFT) - 1;

/// What became of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publish {
    /// The server confirmed it, at this stream sequence.
    Stored(u64),
    /// It was certainly not stored.
    Refused,
    /// It may or may not be stored.
    Unconfirmed,
}

/// A message as the ledger has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub(super) planned: Nanos,
    pub(super) publish: Option<Publish>,
    pub(super) delivered: bool,
}

impl Line {
    /// Whether the ledger can learn nothing more about it.
    fn is_closed(&self) -> bool {
        self.publish == Some(Publish::Refused) || self.publish.is_some() && self.delivered
    }
}

#[derive(Debug)]
struct Page {
    /// The planned time, under three bits of state.
    words: [u64; PAGE],
    sequences: [u32; PAGE],
    closed: usize,
}

/// Lines by message number. A page is freed once all its lines are closed.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pages: Vec<Option<Box<Page>>>,
    len: u32,
}

impl Ledger {
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, planned: Nanos) -> u32 {
        let number = self.len;
        if (number as usize).is_multiple_of(PAGE) {
            self.pages.push(Some(Box::new(Page {
                words: [0; PAGE],
                sequences: [0; PAGE],
                closed: 0,
            })));
        }
        if let Some(Some(page)) = self.pages.last_mut() {
            page.words[number as usize % PAGE] = planned & PLANNED_MASK;
        }
        self.len += 1;
        number
    }

    /// Changes a line that is not closed, and returns it as it was.
    #[inline]
    pub(super) fn update(&mut self, number: u32, change: impl FnOnce(&mut Line)) -> Option<Line> {
        let place = self.pages.get_mut(number as usize / PAGE).filter(|_| number < self.len)?;
        let (page, index) = (place.as_mut()?, number as usize % PAGE);
        let before = Some(page.line(index)).filter(|line| !line.is_closed())?;
        let mut line = before;
        change(&mut line);
        page.set(index, line);
        page.closed += usize::from(line.is_closed());
        if page.closed == PAGE {
            *place = None;
        }
        Some(before)
    }

    /// The messages that were neither refused nor seen by a worker.
    pub(super) fn undelivered(&self) -> impl Iterator<Item = (u32, Line)> {
        let pages = (0..).zip(&self.pages).filter_map(|(at, page)| Some((at, page.as_ref()?)));
        pages
            .flat_map(|(at, page)| (0..PAGE).map(move |i| ((at * PAGE + i) as u32, page.line(i))))
            .filter(|(number, line)| *number < self.len && !line.delivered && !line.is_closed())
    }
}

impl Page {
    #[inline]
    fn line(&self, index: usize) -> Line {
        let word = self.words[index];
        let publish = match word >> STATE_SHIFT & 3 {
            0 => None,
            1 => Some(Publish::Stored(self.sequences[index].into())),
            2 => Some(Publish::Refused),
            _ => Some(Publish::Unconfirmed),
        };
        Line { planned: word & PLANNED_MASK, publish, delivered: word & DELIVERED != 0 }
    }

    #[inline]
    fn set(&mut self, index: usize, line: Line) {
        let state = match line.publish {
            None => 0,
            Some(Publish::Stored(sequence)) => {
                // Each run has a new stream, and far fewer messages than this holds.
                self.sequences[index] = sequence as u32;
                1
            }
            Some(Publish::Refused) => 2,
            Some(Publish::Unconfirmed) => 3,
        };
        self.words[index] =
            line.planned | state << STATE_SHIFT | if line.delivered { DELIVERED } else { 0 };
    }
}
