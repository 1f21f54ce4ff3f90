//! The daemon dies, and nothing is lost or done twice.

mod state;
mod stopping;

use crate::harness::*;

#[tokio::test]
async fn a_waiting_plan_can_be_approved_after_a_restart() {
    let mut world = World::start().await;
    let run = world.propose(plans(&resource("web"))).await;
    world.restart().await;
    assert_eq!(world.api.apply(&run).await.digest(), run.digest());
    assert_eq!(world.api.runs("").await.len(), 1);
}

#[tokio::test]
async fn a_plan_cut_short_is_made_again() {
    let mut world = Setup::new().await.watch_terraform().start().await;
    world.probe().hold("before-plan");
    let commit = world.push(plans(&resource("web"))).await;
    world.probe().reached("before-plan").await;
    world.cut_power();
    world.probe().release("before-plan");
    world.restart().await;
    world.api.apply(&commit).await;
}

#[tokio::test]
async fn an_apply_outlives_the_daemon_and_is_not_started_again() {
    let mut world = World::start().await;
    ["slow", "next"].into_iter().for_each(|point| world.probe().hold(point));
    let next = world.probe().resource("next").replacen("{\n", "{\n  depends_on = [terraform_data.slow]\n", 1);
    let run = world.propose(plans(&(world.probe().resource("slow") + &next))).await;
    world.api.approve(&run).await.ok();
    world.probe().reached("slow").await;
    world.restart().await;
    world.probe().release("slow");
    let shows_next = async || Some(world.api.log(&run).await).filter(|log| log.contains("next: Creating..."));
    assert_eq!(until("the log to go on", shows_next).await.matches("slow: Creating...").count(), 1);
    world.probe().release("next");
    world.reaches(&run, "applied").await;
    assert_eq!(world.probe().visits("slow").len(), 1);
}

#[tokio::test]
async fn an_apply_with_an_unknown_outcome_goes_to_a_person_and_holds_its_stack() {
    let mut world = World::start().await;
    let run = world.start_held_apply("slow").await;
    world.cut_power();
    world.probe().release("slow");
    world.restart().await;

    world.reaches(&run, "interrupted").await;
    world.github().shows(&world.repo().head(), "plangate", "error").await;
    world.api.approve(&run).await.refused(409);
    world.reaches(&world.push(plans(&resource("next"))).await, "waiting").await;
    assert_eq!(world.probe().visits("slow").len(), 1);
}
