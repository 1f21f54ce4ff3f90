//! From a push on the deployed branch to an apply.

use crate::harness::*;

#[tokio::test]
async fn a_push_is_planned_approved_and_applied() {
    let world = World::start().await;
    let run = world.propose(plans(&resource("web"))).await;
    assert_eq!((&*run.kind, &*run.environment, run.counts()), ("deploy", "production", (1, 0, 0)));
    assert_lacks(&world.local_state("plans").unwrap_or_default(), "prod-web");

    let run = world.api.apply(&run).await;
    assert_eq!(run.stages_that("passed"), ["checkout", "names", "validate", "plan", "approval", "apply"]);
    assert_contains(&world.local_state("plans").unwrap(), "prod-web");
    assert_contains(&world.api.log(&run).await, "Apply complete");
}

#[tokio::test]
async fn a_later_push_is_planned_against_what_was_applied() {
    let world = World::start().await;
    world.deploy(plans(&[resource("kept"), resource("changed"), resource("gone")].concat())).await;
    let changed = resource("changed").replace("-changed", "-renamed");
    let run = world.deploy(plans(&[resource("kept"), changed, resource("new")].concat())).await;
    assert_eq!(run.counts(), (1, 1, 1));
}

#[tokio::test]
async fn a_plan_with_no_changes_needs_no_approval() {
    let world = World::start().await;
    world.deploy(plans(&resource("web"))).await;
    let commit = world.push(plans(&format!("# A comment\n{}", resource("web")))).await;
    world.reaches(&commit, "no_changes").await;
    world.github().shows(&commit, "plangate", "success").await;
}

#[tokio::test]
async fn a_change_of_outputs_alone_is_still_a_change() {
    let world = World::start().await;
    let run = world.propose(plans("output \"name\" {\n  value = var.prefix\n}\n")).await;
    assert_eq!(run.counts(), (0, 0, 0));
}

#[tokio::test]
async fn a_newer_commit_supersedes_a_waiting_plan() {
    let world = World::start().await;
    let older = world.push(plans(&resource("old"))).await;
    let stale = world.reaches(&older, "awaiting_approval").await;
    let newer = world.push(plans(&resource("new"))).await;

    world.reaches(&stale, "superseded").await;
    world.api.approve(&stale).await.refused(409);
    let status = world.github().shows(&older, "plangate/production/plans", "error").await;
    assert_contains(&status.description.unwrap(), &newer.sha[..7]);
    world.github().shows(&older, "plangate", "error").await;
    world.api.apply(&newer).await;
    assert_lacks(&world.local_state("plans").unwrap(), "prod-old");
}

#[tokio::test]
async fn a_push_during_a_plan_is_not_dropped() {
    let world = Setup::new().await.watch_terraform().start().await;
    world.probe().hold("before-plan");
    let older = world.push(plans(&resource("old"))).await;
    world.probe().reached("before-plan").await;
    let newer = world.push(plans(&resource("new"))).await;
    world.reaches(&older, "superseded").await;
    world.probe().release("before-plan");
    world.api.apply(&newer).await;
    assert_contains(&world.local_state("plans").unwrap(), "prod-new");
}

#[tokio::test]
async fn a_push_during_an_apply_waits_for_it() {
    let world = World::start().await;
    let first = world.start_held_apply("slow").await;
    let commit = world.push(Files::one("plans/more.tf", &resource("more"))).await;
    world.reaches(&commit, "waiting").await;

    world.probe().release("slow");
    world.reaches(&first, "applied").await;
    assert_eq!(world.reaches(&commit, "awaiting_approval").await.counts(), (1, 0, 0));
}

#[tokio::test]
async fn the_root_is_the_stack_where_there_is_no_plans_directory() {
    let world = World::start().await;
    let commit = world.push(Files::stack(".", &resource("web"))).await;
    world.api.apply(commit.stack("root")).await;
}

#[tokio::test]
async fn a_commit_is_green_only_once_every_listed_stack_is() {
    let world = World::start().await;
    let list =
        "[[stack]]\nname = \"network\"\ndir = \"stacks/network\"\n[[stack]]\nname = \"app\"\ndir = \"stacks/app\"\n";
    let stacks = Files::stack("stacks/network", &resource("net")).and(Files::stack("stacks/app", &resource("app")));
    let commit = world.push(stacks.with("plangate.toml", list)).await;

    world.api.apply(commit.stack("network")).await;
    world.github().shows(&commit, "plangate/production/network", "success").await;
    assert!(!world.github().ever_showed(&commit, "plangate", "success"));
    world.api.apply(commit.stack("app")).await;
    world.github().shows(&commit, "plangate", "success").await;
}

#[tokio::test]
async fn each_environment_has_its_own_run_prefix_and_state() {
    let world = Setup::new().await.second_environment("staging", "stage").start().await;
    let commit = world.push(plans(&resource("web"))).await;
    let staging = world.api.apply(commit.environment("staging")).await;
    let production = world.api.apply(commit.environment("production")).await;
    assert_contains(&world.api.get(&staging.api("/plan")).await.text, "stage-web");
    assert_eq!(production.counts(), (1, 0, 0));
}

#[tokio::test]
async fn a_stack_is_planned_and_applied_at_one_stable_path() {
    let world = World::start().await;
    let main = "resource \"terraform_data\" \"here\" {\n  input = abspath(path.module)\n}\n";
    world.deploy(plans(main)).await;
    world.reaches(&world.push(plans(&format!("# Again\n{main}"))).await, "no_changes").await;
}
