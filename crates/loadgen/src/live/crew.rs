//! The workers of a run: started, watched, killed and revived alike, whoever wrote them.

use super::error::{Doing, Error};
use super::external::{Launcher, Process};
use super::lanes::Lanes;
use super::simulated::{self, Recipe};
use ackwise_worker_pool::Pool;
use async_nats::Client;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use std::ops::Range;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Connections opened at once.
const CONNECTING: usize = 32;

/// Where workers come from.
pub(super) enum Source {
    BuiltIn(Box<Recipe>),
    Command(Launcher),
    /// The user starts them.
    ByHand,
}

enum Member {
    Absent,
    Bound(Box<Pool>, Client),
    Task(AbortOnDropHandle<Result<(), Error>>, Client),
    Process(Process),
}

pub(super) struct Crew<'a> {
    source: Source,
    lanes: &'a Lanes,
    members: Vec<Member>,
    dismissed: CancellationToken,
}

impl<'a> Crew<'a> {
    pub(super) fn new(source: Source, lanes: &'a Lanes, count: u32) -> Self {
        Self {
            source,
            lanes,
            members: (0..count).map(|_| Member::Absent).collect(),
            dismissed: CancellationToken::new(),
        }
    }

    /// Starts these workers. Built-in ones only connect, and wait to be [released](Self::release).
    pub(super) async fn hire(&mut self, workers: Range<u32>) -> Result<(), Error> {
        let hired: Vec<Member> = match &self.source {
            Source::ByHand => Vec::new(),
            Source::Command(launcher) => workers
                .clone()
                .map(|index| launcher.start(index).map(Member::Process))
                .collect::<Result<_, _>>()?,
            Source::BuiltIn(recipe) => {
                let bind = async |index| {
                    let binding = self.lanes.worker(index).spawn(recipe.clone().bind(index));
                    let (pool, client) =
                        AbortOnDropHandle::new(binding).await.doing("start a worker")??;
                    Ok::<_, Error>(Member::Bound(Box::new(pool), client))
                };
                stream::iter(workers.clone()).map(bind).buffered(CONNECTING).try_collect().await?
            }
        };
        for (index, member) in workers.zip(hired) {
            self.members[index as usize] = member;
        }
        Ok(())
    }

    /// Lets the workers that have connected begin to pull.
    pub(super) fn release(&mut self) {
        let Source::BuiltIn(recipe) = &self.source else { return };
        for (index, member) in (0..).zip(&mut self.members) {
            *member = match std::mem::replace(member, Member::Absent) {
                Member::Bound(pool, client) => {
                    let working = simulated::run(
                        *pool,
                        Arc::clone(&recipe.tape),
                        index,
                        self.dismissed.child_token(),
                    );
                    Member::Task(
                        AbortOnDropHandle::new(self.lanes.worker(index).spawn(working)),
                        client,
                    )
                }
                other => other,
            };
        }
    }

    /// Ends these workers without a word, and tells which of them were alive.
    pub(super) async fn kill(&mut self, workers: Range<u32>) -> Vec<u32> {
        let (mut killed, mut tasks) = (Vec::new(), Vec::new());
        for index in workers {
            match std::mem::replace(&mut self.members[index as usize], Member::Absent) {
                Member::Absent => continue,
                Member::Task(task, _) => {
                    task.abort();
                    tasks.push(task);
                }
                Member::Bound(..) | Member::Process(_) => {}
            }
            killed.push(index);
        }
        futures_util::future::join_all(tasks).await;
        killed
    }

    /// Stops every worker. Returns their connections, on which replies may still be on their way.
    pub(super) async fn dismiss(self) -> Vec<Client> {
        self.dismissed.cancel();
        let working = self.members.into_iter().filter_map(|member| match member {
            Member::Task(task, client) => Some(task.map(|_| client)),
            _ => None,
        });
        futures_util::future::join_all(working).await
    }

    /// Fails if a worker has ended by itself.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        self.members.iter_mut().try_for_each(|member| match member {
            Member::Process(process) => process.check(),
            Member::Task(task, _) if task.is_finished() => {
                let ended = tokio::task::unconstrained(task).now_or_never();
                *member = Member::Absent;
                ended.map_or(Ok(()), |ended| ended.doing("keep a worker running")?)
            }
            _ => Ok(()),
        })
    }
}
