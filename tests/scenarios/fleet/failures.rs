//! Nodes that die or hang, and outages of what they share.

use rustix::process::Signal;

use super::{STATE, logs, stored, web_node};
use crate::harness::*;

#[tokio::test]
async fn a_hung_nodes_plan_is_made_again_and_its_late_result_is_fenced_off() {
    let world = web_node(Setup::for_a_fleet().await.watch_terraform()).await;
    let first = world.setup.node("first", &[]).await;
    world.probe().hold("before-show");
    let commit = world.push(plans(&resource("app"))).await;
    world.probe().reached("before-show").await;
    first.daemon.signal(Signal::STOP);
    world.probe().release("before-show");

    let _second = world.setup.node("second", &[]).await;
    let run = world.reaches(&commit, "awaiting_approval").await;
    first.daemon.signal(Signal::CONT);
    first.daemon.logs("joins again").await;
    until("the old attempt to go", async || (!first.data(&format!("runs/{}", run.id)).exists()).then_some(())).await;

    assert_eq!(world.api.apply(&run).await.digest(), run.digest());
    assert_eq!(world.api.log(&run).await.matches("Sealed as").count(), 1);
    assert_contains(&world.api.log(&run).await, run.digest());
    assert_eq!(world.probe().visits("before-apply").len(), 1);
}

#[tokio::test]
async fn a_dead_nodes_apply_is_interrupted_never_repeated_and_accounted_for_when_it_is_back() {
    let world = web_node(Setup::for_a_fleet().await).await;
    let mut first = world.setup.node("first", &[]).await;
    let run = world.start_held_apply("app").await;
    first.daemon.kill();
    let _second = world.setup.node("second", &[]).await;
    assert_contains(world.reaches(&run, "interrupted").await.error(), "The node first fell silent");

    world.probe().release("app");
    first.restart().await;
    assert_eq!(world.api.notices(&run, "Terraform finished the apply there").await.state, "interrupted");
    logs(&world, &run, "Apply complete").await;
    assert_eq!(world.probe().visits("app").len(), 1);
}

#[tokio::test]
async fn an_apply_outlives_a_restart_of_its_node_and_an_outage_of_the_database() {
    let mut world = web_node(Setup::for_a_fleet().await.set("node.lease", "20s")).await;
    let mut worker = world.setup.node("worker", &[]).await;
    let run = world.start_held_apply("app").await;
    let _other = world.setup.node("other", &[]).await;
    worker.restart().await;

    world.setup.postgres.as_mut().unwrap().stop();
    world.probe().release("app");
    assert_eq!(world.anonymous().get("/readyz").await.status, 503);
    until("the state", async || world.setup.blob_state(STATE).await.filter(|state| state.contains("\"app\""))).await;
    worker.daemon.logs("cannot send a heartbeat").await;
    world.setup.postgres.as_mut().unwrap().start();

    world.reaches(&run, "applied").await;
    assert_eq!(world.probe().visits("app").len(), 1);
}

#[tokio::test]
async fn a_state_that_one_node_could_not_save_is_pushed_by_another() {
    let world = web_node(Setup::for_a_fleet().await).await;
    let first = world.setup.node("first", &[]).await;
    let run = world.start_held_apply("app").await;
    world.setup.cloud().blobs().lease(&format!("{}/tfstate/{STATE}", state_account()), "break").await.unwrap();
    world.probe().release("app");
    assert_contains(world.reaches(&run, "interrupted").await.error(), "could not save the state");
    drop(first);

    let _second = world.setup.node("second", &[]).await;
    world.user("admin").act(&run, "push-state").await.ok();
    world.api.notices(&run, "The errored state was pushed").await;
    assert_contains(&world.setup.blob_state(STATE).await.unwrap(), "\"app\"");
    assert_contains(&world.api.log(&run).await, "terraform_data.app: Creating");
    until("the copy to go", async || stored(&world, "errored-states/").await.is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_first_bootstraps_state_is_waited_for_on_the_node_that_has_it() {
    let world = web_node(Setup::new().await.azure().await.into_fleet().await).await;
    let mut first = world.setup.node("first", &[]).await;
    let without_outputs = |name| Files::stack("bootstrap", &resource(name));
    let run = world.reaches(world.push(without_outputs("old")).await.stack("bootstrap"), "awaiting_approval").await;
    world.api.approve(&run).await.ok();
    world.reaches(&run, "failed").await;
    first.daemon.terminate();
    first.daemon.exit_code().await;

    let _second = world.setup.node("second", &[]).await;
    let run = world.reaches(world.push(without_outputs("new")).await.stack("bootstrap"), "waiting").await;
    assert_contains(&run.notice.clone().unwrap(), "the node first, which has the only copy");
    first.restart().await;
    assert_eq!(world.reaches(&run, "awaiting_approval").await.counts(), (1, 0, 1));
}

#[tokio::test]
async fn a_plan_that_meets_a_restart_of_the_database_does_not_fail() {
    let mut world = Setup::new().await.on_postgres().set("node.lease", "4s").watch_terraform().start().await;
    world.probe().hold("before-show");
    let commit = world.push(plans(&resource("app"))).await;
    world.probe().reached("before-show").await;
    world.setup.postgres.as_mut().unwrap().stop();
    world.probe().release("before-show");
    world.daemon.logs("cannot send a heartbeat").await;
    world.setup.postgres.as_mut().unwrap().start();
    world.reaches(&commit, "awaiting_approval").await;
}

#[tokio::test]
async fn a_leader_that_comes_back_to_serve_only_the_web_gives_up_the_lead() {
    let mut world = Setup::for_a_fleet().await.set("node.lease", "1h").start().await;
    world.daemon.logs("this node leads").await;
    world.daemon.kill();
    world.set("node.worker", false);
    world.restart().await;
    let _worker = world.setup.node("worker", &[]).await;
    world.propose(plans(&resource("app"))).await;
}
