//! The acknowledgement protocol: the subject that a delivery names, and the replies sent to it.

use jiff::fmt::friendly::SpanParser;

/// What the reply subject of a delivery says about it.
///
/// ```
/// use ackwise_delivery::AckSubject;
///
/// let subject = AckSubject::parse("$JS.ACK.ORDERS.shipping.2.41.57.1700000000000000000.9");
/// assert_eq!(subject.map(|s| (s.consumer, s.attempt, s.stream_sequence)), Some(("shipping", 2, 41)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AckSubject<'a> {
    /// The JetStream domain, if the subject has the longer format and there is one.
    pub domain: Option<&'a str>,
    /// The stream's name.
    pub stream: &'a str,
    /// The consumer's name.
    pub consumer: &'a str,
    /// How often the server has sent the message, this time included.
    pub attempt: u32,
    /// The message's place in the stream.
    pub stream_sequence: u64,
    /// The delivery's place among all deliveries of the consumer.
    pub consumer_sequence: u64,
    /// When the stream stored the message, in nanoseconds since 1970.
    pub published_nanos: u64,
    /// How many messages still wait for their first delivery.
    pub pending: u64,
}

impl<'a> AckSubject<'a> {
    /// The consumer sequence in an ack that answers no delivery, as when a parked message is
    /// cleared. The server finds the message by its stream sequence, but does not save an ack whose
    /// consumer sequence is under the floor.
    pub const NO_DELIVERY: u64 = i64::MAX as u64;

    /// Reads either format: seven tokens after `$JS.ACK`, or nine and more with a domain and an
    /// account hash in front.
    pub fn parse(subject: &'a str) -> Option<Self> {
        let rest = subject.strip_prefix("$JS.ACK.")?;
        let mut tokens = Tokens(rest);
        if let Some(short) = Self::read(&mut tokens, None).filter(|_| tokens.0.is_empty()) {
            return Some(short);
        }
        let mut tokens = Tokens(rest);
        let (domain, _account) = (tokens.name()?, tokens.name()?);
        Self::read(&mut tokens, (domain != "_").then_some(domain))
    }

    #[inline]
    fn read(tokens: &mut Tokens<'a>, domain: Option<&'a str>) -> Option<Self> {
        Some(Self {
            domain,
            stream: tokens.name()?,
            consumer: tokens.name()?,
            attempt: u32::try_from(tokens.number()?).unwrap_or(u32::MAX),
            stream_sequence: tokens.number()?,
            consumer_sequence: tokens.number()?,
            published_nanos: tokens.number()?,
            pending: tokens.number()?,
        })
    }
}

/// Reads each byte once, since this runs for every message.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    #[inline]
    fn name(&mut self) -> Option<&'a str> {
        let (name, rest) = self.0.split_at(memchr::memchr(b'.', self.0.as_bytes())?);
        self.0 = &rest[1..];
        (!name.is_empty()).then_some(name)
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        let (number, length) = atoi_simd::parse_prefix_pos::<u64, true>(self.0.as_bytes()).ok()?;
        let rest = &self.0[length..];
        self.0 = rest.strip_prefix('.').or(rest.is_empty().then_some(rest))?;
        Some(number)
    }
}

/// What a worker sends to a delivery's reply subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The message is done.
    Ack,
    /// Deliver it again at once.
    Nak,
    /// Deliver it again later.
    DelayedNak {
        /// The delay as sent. Correcting for BackOff can make it negative.
        nanos: i64,
    },
    /// Restart the deadline.
    Progress,
    /// Never deliver it again.
    Term,
}

impl Reply {
    /// Reads a body as the server does, which ignores what this gives `None` for and takes a NAK
    /// with an unreadable delay as a plain one.
    pub fn parse(body: &[u8]) -> Option<Self> {
        match body {
            b"" | b"+ACK" | b"+OK" => Some(Self::Ack),
            b"+WPI" => Some(Self::Progress),
            _ if body.starts_with(b"+NXT") => Some(Self::Ack),
            _ if body.starts_with(b"+TERM") => Some(Self::Term),
            _ => {
                let delay = nak_delay(body.strip_prefix(b"-NAK")?.trim_ascii());
                Some(delay.map_or(Self::Nak, |nanos| Self::DelayedNak { nanos }))
            }
        }
    }

    /// The body to send. Only a delayed NAK allocates.
    pub fn body(self) -> std::borrow::Cow<'static, str> {
        match self {
            Self::Ack => "+ACK".into(),
            Self::Nak => "-NAK".into(),
            Self::DelayedNak { nanos } => format!(r#"-NAK {{"delay":{nanos}}}"#).into(),
            Self::Progress => "+WPI".into(),
            Self::Term => "+TERM".into(),
        }
    }
}

/// A delay is a JSON object with nanoseconds, or a Go duration.
fn nak_delay(argument: &[u8]) -> Option<i64> {
    if argument.starts_with(b"{") {
        let options: serde_json::Map<_, _> = serde_json::from_slice(argument).ok()?;
        let delay = options.iter().find(|(key, _)| key.eq_ignore_ascii_case("delay"));
        return delay.filter(|(_, value)| !value.is_null()).map_or(Some(0), |(_, v)| v.as_i64());
    }
    if argument == b"0" {
        return Some(0);
    }
    SpanParser::new().parse_duration(argument).ok()?.as_nanos().try_into().ok()
}
