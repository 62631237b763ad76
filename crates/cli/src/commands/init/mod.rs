//! `ackwise init`: a commented scenario to start from.

mod draft;

use crate::connect::ConnectArgs;
use crate::evidence::{KnownArgs, SourceArgs, blame};
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_doctor::{Observation, Profile, Scope};
use ackwise_experiment::scenario::Scenario;
use ackwise_snapshot::duration;
use anyhow::{Context as _, anyhow};
use clap::ValueEnum;
use draft::{Client, Draft};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

/// Write a commented scenario: blank, from saved output, or from a live consumer
///
/// It only reads. From a live consumer it also observes the arrival rate, the payload size and
/// the share of attempts that fail. Whatever it cannot see is marked GUESS.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ackwise init ORDERS shipping --client buffered --out shipping.toml\n  \
                        ackwise init --from consumer.yaml > shipping.toml\n  \
                        ackwise init --schema > scenario.schema.json"
)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How the workers fetch. At a terminal it is asked for
    #[arg(long)]
    client: Option<Client>,
    #[command(flatten)]
    workers: KnownArgs,
    /// Write this new file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the JSON Schema of scenarios, for editors, in place of a scenario
    #[arg(long, conflicts_with_all = ["stream", "from", "client"])]
    schema: bool,
    #[command(flatten)]
    connection: ConnectArgs,
}

pub(crate) async fn run(args: Args) -> Outcome {
    if let Some(path) = args.out.as_ref().filter(|path| path.exists()) {
        return Err(Failure::bad_input(anyhow!("{} exists; name a new file", path.display())));
    }
    let text = match args.schema {
        true => serde_json::to_string_pretty(&Scenario::json_schema())?,
        false => scenario(&args).await?,
    };
    let Some(path) = &args.out else {
        output::answer(text)?;
        return Ok(Exit::Fine);
    };
    let written = File::create_new(path).and_then(|mut file| writeln!(file, "{text}"));
    written.with_context(|| path.display().to_string()).map_err(Failure::bad_input)?;
    output::note(format_args!("Wrote {}.", path.display()));
    Ok(Exit::Fine)
}

async fn scenario(args: &Args) -> Result<String, Failure> {
    let known = args.workers.known();
    let (profile, payload_sizes) = match (&args.source.stream, &args.source.consumer) {
        _ if !args.source.from.is_empty() => {
            (Some(Profile::of(&args.source.read()?, known).map_err(blame)?), Vec::new())
        }
        (Some(stream), Some(consumer)) => {
            let interval = args.workers.interval();
            let scope = Scope::Consumer(stream, consumer);
            Observation::check(scope, interval, false).map_err(blame)?;
            let connection = args.connection.connect().await?;
            let (target, context) = (&connection.target, &connection.jetstream);
            output::note(format_args!("Watching {target} for {}.", duration::format(interval)));
            let (seen, sizes) = tokio::join!(
                Observation::take(context, scope, interval, None),
                Profile::payload_sizes(context, stream, consumer, interval)
            );
            (Some(Profile::of(&seen?.evidence()?, known).map_err(blame)?), sizes)
        }
        (Some(name), None) => {
            let help = "name a stream and a consumer, or a file with --from or --out";
            return Err(Failure::bad_input(anyhow!("{name:?} alone is not enough: {help}")));
        }
        (None, _) => (None, Vec::new()),
    };
    let is_our_pool = profile.as_ref().is_some_and(|profile| profile.pool_budget.is_some());
    let client = match args.client.or(is_our_pool.then_some(Client::Ackwise)) {
        None if io::stdin().is_terminal() && io::stderr().is_terminal() => ask_for_client()?,
        given => given,
    };
    if client.is_none() {
        output::note("Which client do the workers use? Set `client`, or give --client.");
    }
    let text =
        Draft { profile: profile.as_ref(), payload_sizes: &payload_sizes, known, client }.write();
    // A real consumer can have settings that no run takes. The file is still the place to start.
    if let Err(error) = crate::scenario::parse("the new scenario", &text, Vec::new()) {
        output::note(format_args!("Edit it before you run it:\n{error}"));
    }
    Ok(text)
}

fn ask_for_client() -> io::Result<Option<Client>> {
    output::note("Which client do the workers use? It changes the answer more than any setting.");
    for choice in Client::value_variants().iter().filter_map(ValueEnum::to_possible_value) {
        output::note(format_args!(
            "  {:<9} {}",
            choice.get_name(),
            choice.get_help().cloned().unwrap_or_default()
        ));
    }
    loop {
        output::note("Type its name, or nothing to decide later:");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match Client::from_str(answer.trim(), true) {
            Err(_) if !answer.trim().is_empty() => {}
            chosen => return Ok(chosen.ok()),
        }
    }
}
