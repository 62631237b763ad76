//! The incidents that act on processes. Outages and slowdowns are part of the fates.

use super::crew::Crew;
use super::error::{Doing, Error};
use super::queue::Queue;
use super::tape::Tape;
use ackwise_experiment::Nanos;
use ackwise_experiment::scenario::{Incident, IncidentKind, Scenario};
use ackwise_sandbox::Sandbox;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

type Strike = fn(&mut Sandbox, usize) -> Result<(), ackwise_sandbox::Error>;

/// What incidents act on.
pub(super) struct Scene<'a, 'c> {
    pub(super) scenario: &'a Scenario,
    pub(super) tape: &'a Tape,
    pub(super) queue: &'a Queue<'a>,
    pub(super) crew: &'a tokio::sync::Mutex<Crew<'c>>,
    pub(super) sandbox: Option<&'a Arc<Mutex<Sandbox>>>,
    /// Once the run is over, no incident begins, and a server is put right at once.
    pub(super) over: &'a CancellationToken,
}

impl Scene<'_, '_> {
    pub(super) async fn play(&self) -> Result<(), Error> {
        let incidents = self.scenario.incidents.iter().map(|incident| self.play_one(incident));
        futures_util::future::try_join_all(incidents).await.map(drop)
    }

    /// Waits for `time`, and tells whether it came before the run was over.
    async fn reaches(&self, time: Nanos) -> bool {
        self.over.run_until_cancelled(self.tape.clock.until(time)).await.is_some()
    }

    async fn play_one(&self, incident: &Incident) -> Result<(), Error> {
        let span = incident.span(&self.scenario.load);
        if !self.reaches(span.start).await {
            return Ok(());
        }
        let (strike, mend): (Strike, Strike) = match incident.kind {
            IncidentKind::Outage | IncidentKind::Slowdown => return Ok(()),
            IncidentKind::KillWorkers => return self.kill_workers(incident, span.end).await,
            IncidentKind::RestartServer => (Sandbox::stop, Sandbox::restart),
            IncidentKind::LeaderLoss => (Sandbox::kill, Sandbox::restart),
            IncidentKind::FreezeServer => (Sandbox::freeze, Sandbox::thaw),
        };
        let Some(sandbox) = self.sandbox else { return Ok(()) };
        let leader = self.queue.consumer_soon().await?.leader;
        let node = leader.and_then(|name| sandbox.lock().index_of(&name)).unwrap_or(0);
        let act = async |action: Strike| {
            let sandbox = Arc::clone(sandbox);
            let acting = tokio::task::spawn_blocking(move || action(&mut sandbox.lock(), node));
            acting.await.doing("act on the server")?.map_err(Error::from)
        };
        let late = self.tape.clock.now().saturating_sub(span.start);
        act(strike).await?;
        self.reaches(span.end + late).await;
        act(mend).await
    }

    async fn kill_workers(&self, incident: &Incident, end: Nanos) -> Result<(), Error> {
        let Tape { clock, recorder, .. } = self.tape;
        let victims = 0..incident.victims();
        for worker in self.crew.lock().await.kill(victims.clone()).await {
            recorder.lock().worker_killed(clock.now(), worker);
        }
        if incident.lasts.is_some() && self.reaches(end).await {
            let mut crew = self.crew.lock().await;
            crew.hire(victims.clone()).await?;
            crew.release();
            victims.for_each(|_| recorder.lock().worker_revived(clock.now()));
        }
        Ok(())
    }
}
