//! Stores webhooks in groups: all that arrive while one commit is on its way to the disk share the next.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Error, Result};
use tokio::sync::oneshot;

use super::deliveries::Delivery;
use super::{Store, Tx};

type Waiting = Vec<(Delivery, oneshot::Sender<Result<(), String>>)>;

#[derive(Clone, Default)]
pub(super) struct Intake(Arc<Mutex<Waiting>>);

impl Intake {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    /// Returns once it is committed.
    pub async fn add_delivery(&self, delivery: Delivery) -> Result<()> {
        let (answer, stored) = oneshot::channel();
        {
            let mut waiting = self.intake.waiting();
            if waiting.is_empty() {
                // A task of its own, so that a sender who hangs up strands nobody.
                tokio::spawn(self.clone().store_group());
            }
            waiting.push((delivery, answer));
        }
        stored.await?.map_err(Error::msg)
    }

    async fn store_group(self) {
        let tx = self.write().await;
        let (group, answers): (Vec<_>, Vec<_>) = self.intake.waiting().drain(..).unzip();
        let outcome = commit(tx, &group).await.map_err(|error| format!("{error:#}"));
        for answer in answers {
            answer.send(outcome.clone()).ok();
        }
    }
}

async fn commit(tx: Result<Tx>, group: &[Delivery]) -> Result<()> {
    let mut tx = tx?;
    tx.add_deliveries(group).await?;
    tx.commit().await
}
