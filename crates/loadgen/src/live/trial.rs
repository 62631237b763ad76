//! One run of one case, from an empty server to its figures.

use super::acks::AckWatcher;
use super::bounds;
use super::clock::Clock;
use super::crew::{Crew, Source};
use super::error::{Doing, Error};
use super::external::{self, Launcher};
use super::generator::Generator;
use super::incidents::Scene;
use super::lanes::Lanes;
use super::messages::Messages;
use super::progress::Phase;
use super::queue::Queue;
use super::reckoning::{Auditor, Reckoning};
use super::simulated::Recipe;
use super::site::{Route, Site};
use super::tape::Tape;
use super::watch::Watch;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::record::Recorder;
use ackwise_experiment::result::{Run, ServerFacts};
use ackwise_experiment::scenario::{Client, Retention, Scenario};
use ackwise_leftovers::{answer_while_alive, remove};
use futures_util::{FutureExt, StreamExt};
use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// A command may have to compile first, and a person to open a terminal.
const WORKERS_PATIENCE: Duration = Duration::from_secs(600);
const SILENT_WORKERS_NOTICE: Duration = Duration::from_secs(15);
/// How long the other external workers get after the first has pulled.
const STRAGGLERS: Duration = Duration::from_secs(2);
/// How long the last publishes get for their answers when the drain is already over.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub(super) struct Trial<'a> {
    pub(super) site: &'a Site,
    pub(super) lanes: &'a Lanes,
    pub(super) scenario: &'a Scenario,
    pub(super) seed: u64,
    pub(super) speedup: f64,
    pub(super) folder: &'a Path,
    pub(super) notice: &'a dyn Fn(&str),
    pub(super) report: &'a dyn Fn(Phase, Option<Duration>),
}

impl Trial<'_> {
    /// Runs it, and leaves nothing on the user's servers however it ends.
    pub(super) async fn run(
        &self,
        cancel: &CancellationToken,
    ) -> Result<(Run, ServerFacts), Error> {
        let queue = Queue::new(self.site, self.scenario);
        let (context, names) = (queue.context, &queue.names);
        let _alive = match self.site.is_own() {
            true => Some(answer_while_alive(context.client(), &names.id).await.doing("start")?),
            false => None,
        };
        // Boxed, since the whole run is one large future.
        let outcome = cancel.run_until_cancelled(Box::pin(self.measure(&queue))).await;
        let outcome = outcome.unwrap_or(Err(Error::Interrupted));
        let clear = async || {
            remove(context, &names.stream, &names.consumer).await.doing("remove the run's streams")
        };
        if self.site.is_own() {
            if let Err(error) = clear().await {
                (self.notice)(&format!("{error}. `ackwise leftovers --remove` will try again."));
            }
        } else if outcome.is_ok() {
            clear().await?;
        }
        outcome
    }

    async fn measure(&self, queue: &Queue<'_>) -> Result<(Run, ServerFacts), Error> {
        let Self { scenario, lanes, seed, .. } = *self;
        (self.report)(Phase::Preparing, None);
        let is_external = scenario.workers.client() == Client::External;
        let tape = Arc::new(Tape {
            clock: Clock::new(self.speedup),
            timer: lanes.timer(),
            recorder: Recorder::new(scenario, seed).into(),
            numbers: is_external.then(Default::default),
            last_sequence: 0.into(),
        });
        let clock = &tape.clock;
        let route = self.site.route(clock.real(scenario.network.round_trip))?;
        let skew = queue.create_stream(clock).await?;
        let service = queue.start_service().await?;
        let acks = match is_external {
            true => {
                let watching = AckWatcher::start(
                    self.site.direct.clone(),
                    queue.names.clone(),
                    Arc::clone(&tape),
                );
                Some(on(lanes.worker(0), watching).await??)
            }
            false => None,
        };
        let (generator, backlog_time) = self.fill(queue, &route, &tape).await?;
        let crew = Mutex::new(self.gather_workers(queue, &route, &tape).await?);

        clock.start();
        tape.recorder.lock().keep_interval_log(SystemTime::now());
        crew.lock().await.release();
        let sent_all = self.play(queue, &tape, generator, &crew).await?;
        let connections = crew.into_inner().dismiss().await;
        let ended = clock.now();

        (self.report)(Phase::Counting, Some(Duration::ZERO));
        let auditor = Auditor { queue, tape: &tape, service: service.as_ref(), skew };
        auditor.bring_to_rest(connections).await?;
        let saw_all = match acks {
            Some(acks) => acks.finish().await,
            None => true,
        };
        let reckoning =
            auditor.reckon(ended, backlog_time.map(|time| time.as_nanos() as u64)).await?;
        if let Some(service) = service {
            service.stop().await;
        }
        // A straggling task may still hold the tape, so it gets an empty record.
        let recorder = std::mem::replace(&mut *tape.recorder.lock(), Recorder::new(scenario, seed));
        let mut run = reckoning.with_closing(|closing| recorder.finish(closing));
        self.find_problems(&mut run, queue, clock, &reckoning, sent_all, saw_all);
        let consumer = Some(reckoning.consumer.config);
        Ok((run, ServerFacts { version: Some(self.site.version()), consumer }))
    }

    /// Creates the consumer and stores the backlog.
    async fn fill(
        &self,
        queue: &Queue<'_>,
        route: &Route,
        tape: &Arc<Tape>,
    ) -> Result<(Generator, Option<Duration>), Error> {
        let Scenario { load, stream, .. } = self.scenario;
        // Workers that are already waiting would start on a backlog that is still being stored.
        let consumer_first = stream.retention == Retention::Interest;
        if consumer_first {
            queue.create_consumer(&tape.clock).await?;
        }
        let messages =
            Messages::new(self.scenario, tape.recorder.lock().fates().clone(), &queue.names);
        let connecting =
            Generator::connect(route.clone(), Arc::clone(tape), messages, load.message_ids);
        let backlog = load.backlog;
        let filling = async move {
            let mut generator = connecting.await?;
            let took = generator.store_backlog(backlog).await;
            Ok::<_, Error>((generator, (backlog > 0).then_some(took)))
        };
        let filled = on(self.lanes.publisher(), filling).await??;
        if !consumer_first {
            queue.create_consumer(&tape.clock).await?;
        }
        Ok(filled)
    }

    async fn gather_workers(
        &self,
        queue: &Queue<'_>,
        route: &Route,
        tape: &Arc<Tape>,
    ) -> Result<Crew<'_>, Error> {
        let workers = &self.scenario.workers;
        let environment = external::environment(&route.urls, &queue.names);
        let source = match workers.command.clone() {
            Some(command) => {
                Source::Command(Launcher { command, folder: self.folder.into(), environment })
            }
            None if workers.client() == Client::External => {
                let settings = environment.map(|(name, value)| format!("{name}={value}")).join(" ");
                (self.notice)(&format!("Start your workers with {settings}"));
                Source::ByHand
            }
            None => Source::BuiltIn(Box::new(Recipe {
                route: route.clone(),
                names: queue.names.clone(),
                policy: self.scenario.policy(),
                seed: self.seed,
                tape: Arc::clone(tape),
            })),
        };
        let mut crew = Crew::new(source, self.lanes, workers.count);
        crew.hire(0..workers.count).await?;
        if workers.client() == Client::External {
            (self.report)(Phase::AwaitingWorkers, None);
            let waiting = timeout(WORKERS_PATIENCE, self.await_pulls(queue, &mut crew));
            waiting.await.doing("get a pull from any worker")??;
        }
        Ok(crew)
    }

    async fn await_pulls(&self, queue: &Queue<'_>, crew: &mut Crew<'_>) -> Result<(), Error> {
        let (mut first_pull, mut notice_at) = (None, Some(Instant::now() + SILENT_WORKERS_NOTICE));
        let mut pulls = queue.pulls().await?;
        loop {
            crew.check()?;
            let counters = queue.consumer_soon().await?.counters;
            if counters.num_waiting > 0 || pulls.next().now_or_never().is_some() {
                first_pull.get_or_insert_with(Instant::now);
            }
            let are_all_there = counters.num_waiting >= self.scenario.workers.count.max(1).into();
            if counters.deliveries > 0
                || are_all_there
                || first_pull.is_some_and(|at| at.elapsed() > STRAGGLERS)
            {
                return Ok(());
            }
            if notice_at.take_if(|at| *at < Instant::now()).is_some() {
                let names = &queue.names;
                (self.notice)(&format!(
                    "No worker has pulled from {} > {} yet; still waiting.",
                    names.stream, names.consumer
                ));
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// The load, the incidents and the drain. Tells whether the whole load was sent and answered.
    async fn play(
        &self,
        queue: &Queue<'_>,
        tape: &Tape,
        generator: Generator,
        crew: &Mutex<Crew<'_>>,
    ) -> Result<bool, Error> {
        let Self { scenario, report, .. } = *self;
        let (over, generator_done) = (&CancellationToken::new(), &Cell::new(None));
        let generating = async {
            let sending =
                on(self.lanes.publisher(), generator.run(scenario.load.clone(), self.seed));
            tokio::select! {
                sent = sending => generator_done.set(sent.map(|()| Some(tape.clock.now()))?),
                () = async { over.cancelled().await; sleep(LAST_ANSWERS).await } => {}
            }
            Ok(())
        };
        let watching = async {
            Watch { load: &scenario.load, tape, queue, crew, generator_done, report }
                .until_over()
                .await?;
            over.cancel();
            Ok(())
        };
        let scene =
            Scene { scenario, tape, queue, crew, sandbox: self.site.sandbox.as_ref(), over };
        tokio::try_join!(generating, watching, scene.play())?;
        Ok(generator_done.get().is_some())
    }

    fn find_problems(
        &self,
        run: &mut Run,
        queue: &Queue<'_>,
        clock: &Clock,
        reckoning: &Reckoning,
        sent_all: bool,
        saw_all: bool,
    ) {
        let some = |metric| run.metrics.get(&metric).is_some_and(|count| *count > 0.0);
        let mut asked = queue.settings(clock);
        asked.ack_wait = asked.deadline(1);
        let is_bounded = bounds::has_only_precaution(self.scenario, self.site.is_own());
        // A server that is away refuses messages too.
        let server_stays =
            self.scenario.incidents.iter().all(|incident| !incident.kind.strikes_server());
        let missed_acks = !saw_all && some(Metric::Lost);
        let problems = [
            (
                !sent_all,
                "The server did not take the whole load before the drain ended; lower the rate, or lengthen `load.drain`.",
            ),
            (
                is_bounded && server_stays && some(Metric::PublishFailed),
                "The server refused messages, as it does at the bound that a run puts on its stream; set `stream.max_bytes`.",
            ),
            (
                reckoning.consumer.settings.as_ref() != Some(&asked),
                "The consumer's settings were changed during the run; workers must bind to it, and not create or update it.",
            ),
            (
                missed_acks,
                "The tool did not see every ack, so it cannot tell whether messages were lost; it needs to stay connected, and permission to subscribe to $JS.ACK.>.",
            ),
        ];
        run.problems.extend(
            problems.into_iter().filter(|problem| problem.0).map(|problem| problem.1.to_owned()),
        );
        if missed_acks {
            run.metrics.remove(&Metric::Lost);
        }
    }
}

/// Runs `work` on a lane, for no longer than this future is kept.
async fn on<T: Send + 'static>(
    lane: &tokio::runtime::Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Error> {
    AbortOnDropHandle::new(lane.spawn(work)).await.doing("finish a task")
}
