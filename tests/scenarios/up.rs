//! `plangate up`: the daemon on a local repository, with no settings.

use crate::harness::*;

#[tokio::test]
async fn each_new_commit_is_planned_as_it_is_made() {
    let up = Up::start(Setup::new().await, plans(&resource("web"))).await;
    let first = up.api.apply(up.head().stack("plans")).await;
    assert_eq!(first.environment, "local");
    assert_contains(&up.api.get(&first.api("/plan")).await.text, "mine-web");

    up.repo().commit(Files::one("plans/more.tf", &resource("more")));
    assert_eq!(up.api.reaches(&up.head(), "awaiting_approval").await.counts(), (1, 0, 0));
}

#[tokio::test]
async fn it_needs_the_login_that_it_prints() {
    let up = Up::start(Setup::new().await, plans(&resource("web"))).await;
    let anonymous = Client::anonymous(&up.api.url);
    anonymous.get("/api/v1/runs").await.refused(401);
    anonymous.log_in(&up.link).await.get("/").await.ok();
}

#[tokio::test]
async fn it_bootstraps_with_the_users_own_credentials() {
    let setup = Setup::new().await.azure().await;
    setup.create_state_container().await;
    let up = Up::start(setup, bootstrap(&resource("storage")).and(plans(&resource("web")))).await;
    up.api.apply(up.head().stack("bootstrap")).await;
    up.api.apply(&up.head()).await;
    assert_contains(&up.setup.blob_state("local/plans.tfstate").await.unwrap(), "mine-web");
}

#[tokio::test]
async fn a_directory_outside_git_is_refused() {
    let setup = Setup::new().await;
    let mut daemon = Up::spawn(&setup, &setup.scratch.join("shared"));
    assert_eq!(daemon.exit_code().await, Some(2));
    assert_contains(&daemon.log(), "git");
}
