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

#[tokio::test]
async fn down_shows_each_plan_asks_and_goes_in_reverse_order_and_up_begins_again() {
    let mut up = Up::start(Setup::new().await, Files::example("layered")).await;
    for stack in ["network", "web", "jobs"] {
        up.api.apply(up.head().stack(stack)).await;
    }
    assert_contains(&up.down(&[], "").await.1, "stop it first");
    up.daemon.kill();
    let network = up.setup.scratch.join("data/state/local/repository/local/network.tfstate");
    let holds_resources = || std::fs::read_to_string(&network).unwrap().contains("terraform_data");

    let (code, said) = up.down(&[], "yes\nyes\nno\n").await;
    assert_eq!(code, Some(1), "{said}");
    for words in ["terraform_data.", "Destroyed jobs", "Destroyed web", "network was not destroyed"] {
        assert_contains(&said, words);
    }
    assert!(holds_resources());
    assert_contains(&up.down(&["--yes"], "").await.1, "Destroyed network.\nNothing is left.");
    assert!(!holds_resources());

    let up = Up::resume(up.setup).await;
    until("a new plan", async || up.api.runs("stack=network&state=awaiting_approval").await.pop()).await;
}

#[tokio::test]
async fn down_leaves_the_state_storage_unless_asked_and_then_moves_the_state_out_first() {
    let setup = Setup::new().await.azure().await;
    setup.create_state_container().await;
    // As the real container would, this one takes every state with it when it is destroyed.
    let storage = format!(
        "resource \"terraform_data\" \"storage\" {{\nlifecycle {{\nprevent_destroy = true\n}}\n\
         provisioner \"local-exec\" {{\nwhen = destroy\ncommand = \"{}\"\n}}\n}}\n",
        setup.probe.call("storage")
    );
    let mut up = Up::start(setup, bootstrap(&storage).and(plans(&resource("web")))).await;
    up.api.apply(up.head().stack("bootstrap")).await;
    up.api.apply(&up.head()).await;
    up.daemon.kill();

    assert_contains(&up.down(&["--yes"], "").await.1, "Only the state storage is left");
    assert_lacks(&up.setup.blob_state("local/plans.tfstate").await.unwrap(), "mine-web");
    assert_contains(&up.setup.blob_state("local/bootstrap.tfstate").await.unwrap(), "terraform_data");

    up.setup.probe.hold("storage");
    let take_the_container = async {
        up.setup.probe.reached("storage").await;
        up.setup.cloud().blobs().delete_container(&state_account(), "tfstate").await.unwrap();
        up.setup.probe.release("storage");
    };
    let ((code, said), ()) = tokio::join!(up.down(&["--yes", "--state-storage"], ""), take_the_container);
    assert_eq!(code, Some(0), "{said}");
    assert_contains(&said, "Destroyed bootstrap.\nNothing is left.");
}
