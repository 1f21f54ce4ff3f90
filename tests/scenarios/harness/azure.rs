//! The offline Azure of a test, and the state container in it.

use std::path::Path;

use serde_json::{Value, json};

use super::setup::PREFIX;
use super::{Setup, tool};
use crate::offline_azure::{EXAMPLE_STATE_CONTAINER, OfflineAzure, example_accounts};

pub fn state_account() -> String {
    format!("{PREFIX}tfstate")
}

impl Setup {
    /// Starts the offline Azure, and keeps state where `bootstrap/` says.
    pub async fn azure(mut self) -> Self {
        let accounts = example_accounts(PREFIX);
        let azure = OfflineAzure::start(&accounts.iter().map(String::as_str).collect::<Vec<_>>()).await.unwrap();
        for (name, value) in azure.env() {
            if name.ends_with("_FILE") {
                self.settings.push("terraform.readable", Path::new(&value).parent());
            }
            self.settings.set(&format!("terraform.env.{name}"), value);
        }
        self.azure = Some(azure);
        self.environment("state", json!({ "backend": "bootstrap" }))
    }

    /// The `state` setting that names the container outright.
    pub fn pinned_state() -> Value {
        json!({ "backend": "azurerm", "storage_account_name": state_account(), "container_name": EXAMPLE_STATE_CONTAINER })
    }

    pub fn cloud(&self) -> &OfflineAzure {
        self.azure.as_ref().expect("this test started no Azure")
    }

    pub async fn create_state_container(&self) {
        self.cloud().create_container(&state_account(), EXAMPLE_STATE_CONTAINER).await;
    }

    pub async fn state_blobs(&self) -> Vec<String> {
        self.cloud().blobs().names(&state_account(), EXAMPLE_STATE_CONTAINER).await.unwrap()
    }

    pub async fn blob_state(&self, key: &str) -> Option<String> {
        let blob = self.cloud().blob(&state_account(), EXAMPLE_STATE_CONTAINER, key).await?;
        Some(String::from_utf8(blob).unwrap())
    }

    /// Someone with their own Terraform writes this state to the blob.
    pub async fn push_state_by_hand(&self, key: &str, state: &Value) {
        let (account, container) = (state_account(), EXAMPLE_STATE_CONTAINER);
        let settings = format!("storage_account_name = {account:?}\ncontainer_name = {container:?}\nkey = {key:?}");
        let scratch = &self.scratch;
        scratch.write("by-hand/main.tf", &format!("terraform {{\nbackend \"azurerm\" {{\n{settings}\n}}\n}}\n"));
        scratch.write("by-hand/state.json", &state.to_string());
        for arguments in [&["init"][..], &["state", "push", "-force", "state.json"]] {
            let mut terraform = tokio::process::Command::new(tool("terraform"));
            terraform.current_dir(scratch.join("by-hand")).env_clear().envs(self.terraform_env()).args(arguments);
            let output = terraform.output().await.unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
