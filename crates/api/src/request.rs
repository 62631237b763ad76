//! Asking once, asking again, and asking for every page.

use crate::{Error, ErrorCode};
use ackwise_text::printable;
use async_nats::Client;
use async_nats::jetstream::Context;
use serde::Serialize;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// How long a whole cluster gets to elect its leaders.
const ELECTION: Duration = Duration::from_secs(30);

/// Asks once. `request` is the subject without its prefix, such as `STREAM.INFO.ORDERS`.
pub async fn ask(context: &Context, request: &str, body: &impl Serialize) -> Result<Value, Error> {
    let reply = context.request(request.to_owned(), body).await;
    let reply: Value = reply.map_err(|cause| Error::no_answer(request, cause))?;
    let Some(error) = reply.get("error") else { return Ok(reply) };
    Err(Error::Refused {
        request: request.to_owned(),
        code: ErrorCode(error["err_code"].as_u64().unwrap_or_default()),
        description: printable(error["description"].as_str().unwrap_or_default()).into(),
    })
}

/// Makes a request that is safe to repeat, up to four times while no leader answers.
pub async fn retrying<T, F>(request: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut pauses = [100, 400, 1500].map(Duration::from_millis).into_iter();
    repeat(request, || pauses.next()).await
}

/// Makes a request that is safe to repeat, for up to 30 s while no leader answers.
pub async fn insist(context: &Context, request: &str, body: &Value) -> Result<Value, Error> {
    let started = Instant::now();
    let pause = || (started.elapsed() < ELECTION).then_some(Duration::from_millis(100));
    repeat(|| ask(context, request, body), pause).await
}

async fn repeat<T, F: Future<Output = Result<T, Error>>>(
    mut request: impl FnMut() -> F,
    mut next_pause: impl FnMut() -> Option<Duration>,
) -> Result<T, Error> {
    loop {
        let error = match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let may_pass = error.code().is_none_or(|code| code == ErrorCode::CLUSTER_NOT_AVAILABLE);
        match next_pause() {
            Some(pause) if may_pass => sleep(pause).await,
            _ => return Err(error),
        }
    }
}

/// The pages of a list, put together.
#[derive(Debug, Default)]
pub struct Listing {
    /// In the server's order.
    pub items: Vec<Value>,
    /// The names of the streams or consumers that did not answer, in a cluster.
    pub missing: Vec<String>,
}

/// Asks once for each page of a list. `key` is where a page has its items.
pub async fn list(
    context: &Context,
    request: &str,
    mut body: Value,
    key: &str,
) -> Result<Listing, Error> {
    let (mut all, mut offset) = (Listing::default(), 0);
    loop {
        body["offset"] = offset.into();
        let mut page = ask(context, request, &body).await?;
        let mut take = |key| page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take);
        all.items.extend(take(key).unwrap_or_default());
        all.missing.extend(names(&take("missing").unwrap_or_default()));
        let seen = (all.items.len() + all.missing.len()) as u64;
        // A 2.9 cluster gives the length of the page as the total.
        let is_full = page["limit"].as_u64().is_some_and(|limit| seen - offset >= limit.max(1));
        if !is_full && page["total"].as_u64() <= Some(seen) {
            return Ok(all);
        }
        if std::mem::replace(&mut offset, seen) == seen {
            return Err(Error::no_answer(request, "the list ended early"));
        }
    }
}

/// The streams that store anything on `subject`, which may have wildcards. `None` lists all.
pub async fn streams_on(context: &Context, subject: Option<&str>) -> Result<Vec<String>, Error> {
    let listing = list(context, "STREAM.NAMES", json!({ "subject": subject }), "streams").await?;
    Ok(names(&listing.items))
}

fn names(items: &[Value]) -> Vec<String> {
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Returns once the server has dealt with all that came before on this connection, or after 5 s.
/// Nobody listens on a new inbox, and the server says so in turn.
pub async fn round_trip(client: &Client) {
    let _ = timeout(Duration::from_secs(5), client.request(client.new_inbox(), "".into())).await;
}
