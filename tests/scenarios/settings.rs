//! The server's settings file.

use serde_json::Value;

use crate::harness::*;

#[tokio::test]
async fn an_unknown_key_is_refused_at_start_up() {
    assert_contains(&Setup::new().await.environment("aprovers", ["alice"]).refused().await, "aprovers");
}

#[tokio::test]
async fn an_edit_takes_effect_without_a_restart() {
    let mut world = World::start().await;
    let run = world.propose(plans(&resource("web"))).await;
    let viewer = world.user("viewer");
    viewer.approve(&run).await.refused(403);
    world.set("repo.0.environment.0.approvers", ["viewer"]);
    until("the new approver to count", async || (viewer.approve(&run).await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn a_bad_edit_is_reported_and_the_old_settings_stay() {
    let world = World::start().await;
    world.setup.save_settings("no_such_setting = true\n");
    world.daemon.logs("no_such_setting").await;
    world.deploy(plans(&resource("web"))).await;
}

#[tokio::test]
async fn github_is_optional() {
    let world = Setup::new().await.set("github", Value::Null).set("poll_interval", "1s").start().await;
    world.api.apply(&world.repo().push(plans(&resource("web")))).await;
    assert!(world.github().calls().is_empty());
}
