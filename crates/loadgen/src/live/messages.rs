//! The messages of a run, and how each tells its number.

use super::names::Names;
use ackwise_experiment::fate::Fates;
use ackwise_experiment::inputs::SampleMessage;
use ackwise_experiment::scenario::{Payload, Scenario};
use ackwise_publisher::Message;
use async_nats::{HeaderMap, HeaderName, Subject};
use bytes::{BufMut, BytesMut};
use std::sync::Arc;

/// Carries the number where the payload is the user's own, or too short.
const NUMBER: HeaderName = HeaderName::from_static("Ackwise-Number");
const DIGITS: usize = 8;
/// The number, the message id and their frame.
const HEADER_BYTES: u64 = 128;
/// Payloads are cut from blocks of this size, to spare an allocation each.
const BLOCK: usize = 64 << 10;

pub(super) struct Messages {
    fates: Fates,
    subject: Subject,
    prefix: Option<String>,
    sizes: (u64, u64),
    samples: Arc<[SampleMessage]>,
    block: BytesMut,
}

impl Messages {
    pub(super) fn new(scenario: &Scenario, fates: Fates, names: &Names) -> Self {
        Self {
            fates,
            subject: names.subject.as_str().into(),
            prefix: names.prefix.clone(),
            sizes: generated_sizes(scenario),
            samples: Arc::clone(&scenario.inputs.messages),
            block: BytesMut::new(),
        }
    }

    #[inline]
    pub(super) fn make(&mut self, number: u32) -> Message {
        if let Some(index) = (number as usize).checked_rem(self.samples.len()) {
            return self.real(&self.samples[index], number);
        }
        let size = self.fates.payload_size(number, self.sizes.0, self.sizes.1) as usize;
        if self.block.capacity() < size {
            self.block = BytesMut::with_capacity(size.max(BLOCK));
        }
        if size >= DIGITS {
            self.block.put_slice(&hex(number));
        }
        self.block.resize(size, b'x');
        let message = Message::new(self.subject.clone(), self.block.split());
        if size >= DIGITS { message } else { message.headers(numbered(number)) }
    }

    fn real(&self, sample: &SampleMessage, number: u32) -> Message {
        let subject = sample.subject.as_ref().map_or_else(
            || self.subject.clone(),
            |subject| [self.prefix.as_deref().unwrap_or_default(), subject].concat().into(),
        );
        // Ours comes first, so it is the one read if the sample is from an earlier run.
        let mut headers = numbered(number);
        for (name, value) in &sample.headers {
            headers.append(name.as_str(), value.as_str());
        }
        Message::new(subject, sample.payload.clone()).headers(headers)
    }
}

/// The number of a message that [`Messages::make`] made.
#[inline]
pub(super) fn number_of(headers: Option<&HeaderMap>, payload: &[u8]) -> Option<u32> {
    let header = headers.and_then(|headers| headers.get(NUMBER));
    let digits =
        header.map_or(payload, |value| value.as_str().as_bytes()).first_chunk::<DIGITS>()?;
    digits.iter().try_fold(0, |number, &digit| Some(number << 4 | char::from(digit).to_digit(16)?))
}

/// The most bytes that a message counts towards the server's `max_payload`.
pub(super) fn largest_size(scenario: &Scenario) -> u64 {
    let samples = scenario.inputs.messages.iter().map(sample_size);
    samples.max().unwrap_or(generated_sizes(scenario).1) + HEADER_BYTES
}

/// The bytes that a stream keeps for a message on average, with its subject and bookkeeping.
pub(super) fn stored_size(scenario: &Scenario) -> u64 {
    let samples = &scenario.inputs.messages;
    let subject = |sample: &SampleMessage| sample.subject.as_ref().map_or(0, String::len) as u64;
    let total: u64 = samples.iter().map(|sample| sample_size(sample) + subject(sample)).sum();
    let (min, max) = generated_sizes(scenario);
    total.checked_div(samples.len() as u64).unwrap_or(min.midpoint(max)) + 2 * HEADER_BYTES
}

fn sample_size(sample: &SampleMessage) -> u64 {
    let headers =
        sample.headers.iter().map(|(name, value)| name.len() + value.len() + ": \r\n".len());
    (headers.sum::<usize>() + sample.payload.len()) as u64
}

fn generated_sizes(scenario: &Scenario) -> (u64, u64) {
    match scenario.load.payload {
        Payload::Sized { min, max } => (min.0, max.0),
        Payload::Lines(_) | Payload::Messages(_) => (0, 0),
    }
}

#[inline]
fn hex(number: u32) -> [u8; DIGITS] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (28 - 4 * place) & 15) as usize])
}

fn numbered(number: u32) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(NUMBER, format!("{number:08x}"));
    headers
}
