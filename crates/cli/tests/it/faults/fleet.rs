//! The servers, workers and dead-letter services of a run, and the faults that strike them.

use super::Plan;
use super::fate::{CONSUMER, LANES};
use super::worker::{self, Orders};
use crate::support::{Launch, Running, ackwise, until};
use ackwise_sandbox::{Sandbox, testing};
use async_nats::jetstream::Context;
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

const WORKERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// SIGKILL.
    KillWorker,
    /// A shutdown with a short grace period, as in a rolling deploy.
    ReplaceWorker,
    /// SIGKILL, for the service of every stream.
    KillService,
    /// A clean stop. In a cluster it is that of a node that leads something.
    RestartServer,
    /// The same, with SIGKILL.
    KillServer,
    MoveStreamLeaders,
    MoveConsumerLeaders,
    /// Those of the dead-letter streams and the advisory streams.
    MoveDeadLetterLeaders,
}

pub(super) struct Fleet {
    // Fields drop in this order, so the servers end last.
    workers: Vec<Running>,
    services: Vec<Running>,
    pub(super) sandbox: Sandbox,
    pub(super) jetstream: Context,
    plan: Plan,
}

impl Fleet {
    pub(super) async fn start(plan: Plan) -> Self {
        let sandbox = if plan.is_clustered { testing::cluster() } else { testing::server() };
        let jetstream = worker::connect(&sandbox.urls()).await;
        let mut fleet =
            Self { workers: Vec::new(), services: Vec::new(), sandbox, jetstream, plan };
        for (name, retention) in LANES {
            File::create(worker::ledger(fleet.sandbox.dir(), name)).unwrap();
            let replicas = fleet.sandbox.nodes().len();
            let stream = json!({ "name": name, "retention": retention, "num_replicas": replicas });
            fleet.insist(&format!("STREAM.CREATE.{name}"), stream).await;
            let config = json!({
                "durable_name": CONSUMER,
                "ack_policy": "explicit",
                "ack_wait": 1_000_000_000,
                "max_deliver": plan.max_deliver.map_or(-1, i64::from),
            });
            let consumer = json!({ "stream_name": name, "config": config });
            fleet.insist(&format!("CONSUMER.DURABLE.CREATE.{name}.{CONSUMER}"), consumer).await;
            fleet.services.push(fleet.service(name));
        }
        until("the services to start", async || {
            fleet.supervise();
            fleet.services.iter().all(|service| service.printed().holds("Parking what"))
        })
        .await;
        fleet.workers = (0..WORKERS).map(|_| fleet.worker()).collect();
        fleet
    }

    /// A request that succeeds at the latest when an election is over.
    pub(super) async fn insist(&self, request: &str, body: Value) -> Value {
        let mut answer = None;
        until(request, async || {
            answer = self.ask(request, &body).await;
            answer.is_some()
        })
        .await;
        answer.unwrap()
    }

    pub(super) async fn ask(&self, request: &str, body: &Value) -> Option<Value> {
        let answer: Value = self.jetstream.request(request.to_owned(), body).await.ok()?;
        answer["error"].is_null().then_some(answer)
    }

    /// Restarts a service that found no server when it started. A worker must never end.
    pub(super) fn supervise(&mut self) {
        for worker in &mut self.workers {
            let ended = worker.child.try_wait().unwrap();
            assert!(ended.is_none(), "a worker ended: {:#?}", worker.printed());
        }
        for (lane, (stream, _)) in LANES.iter().enumerate() {
            if self.services[lane].child.try_wait().unwrap().is_some() {
                let printed = self.services[lane].printed();
                assert!(!printed.holds("Parking what"), "a service ended: {printed:#?}");
                self.services[lane] = self.service(stream);
            }
        }
    }

    pub(super) async fn strike(&mut self, fault: Fault, draws: &mut Xoshiro256PlusPlus) {
        let streams = LANES.map(|(stream, _)| stream);
        let own_streams = streams
            .map(|s| [ackwise_dlq::stream_name(s), ackwise_dlq::advisory_stream_name(s, CONSUMER)]);
        match fault {
            Fault::KillWorker | Fault::ReplaceWorker => {
                let mut worker = self.workers.swap_remove(draws.random_range(0..WORKERS));
                if fault == Fault::ReplaceWorker {
                    drop(worker.child.stdin.take());
                    worker.exits(0);
                } else {
                    drop(worker);
                }
                self.workers.push(self.worker());
            }
            Fault::KillService => {
                self.services.clear();
                tokio::time::sleep(Duration::from_millis(draws.random_range(0..500))).await;
                self.services = streams.map(|stream| self.service(stream)).into();
            }
            Fault::RestartServer | Fault::KillServer => {
                let stream = streams[draws.random_range(0..streams.len())];
                let info = self.insist(&format!("STREAM.INFO.{stream}"), json!({})).await;
                let leader = info["cluster"]["leader"].as_str().unwrap_or_default();
                let node = self.sandbox.index_of(leader).unwrap_or_default();
                let end = if fault == Fault::KillServer { Sandbox::kill } else { Sandbox::stop };
                end(&mut self.sandbox, node).unwrap();
                tokio::time::sleep(Duration::from_millis(draws.random_range(0..1500))).await;
                self.sandbox.restart(node).unwrap();
            }
            Fault::MoveStreamLeaders => self.step_down("STREAM", streams).await,
            Fault::MoveConsumerLeaders => {
                self.step_down("CONSUMER", streams.map(|s| format!("{s}.{CONSUMER}"))).await;
            }
            Fault::MoveDeadLetterLeaders => self.step_down("STREAM", own_streams.concat()).await,
        }
    }

    async fn step_down(&self, kind: &str, names: impl IntoIterator<Item = impl std::fmt::Display>) {
        let requests = names.into_iter().map(async |name| {
            self.insist(&format!("{kind}.LEADER.STEPDOWN.{name}"), json!({})).await
        });
        futures_util::future::join_all(requests).await;
    }

    /// This same test, run again as a process of its own.
    fn worker(&self) -> Running {
        let (urls, folder) = (self.sandbox.urls(), self.sandbox.dir().to_owned());
        let orders = serde_json::to_string(&Orders { plan: self.plan, urls, folder }).unwrap();
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "faults::defaults_lose_nothing_on_one_server", "--nocapture"])
            .env(worker::ORDERS, orders)
            .stdin(Stdio::piped())
            .start()
    }

    fn service(&self, stream: &str) -> Running {
        let servers = self.sandbox.urls().join(",");
        ackwise(&format!("dlq serve {stream} {CONSUMER} --sweep-every 1s --server {servers}"))
            .start()
    }
}
