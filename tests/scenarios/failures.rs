//! Each way a run can fail gets a clear answer.

use crate::harness::*;

#[tokio::test]
async fn invalid_terraform_fails_validation_with_its_file_and_line() {
    let world = World::start().await;
    let commit = world.push(plans("resource \"terraform_data\" \"web\" {\n  input = var.missing\n}\n")).await;
    let run = world.reaches(&commit, "failed").await;
    assert_eq!(run.stages_that("failed"), ["validate"]);
    assert_contains(run.error(), "main.tf:2");
    assert_contains(run.error(), "undeclared input variable");
    world.github().shows(&commit, "plangate", "failure").await;
}

#[tokio::test]
async fn a_syntax_error_names_its_file_and_the_next_commit_mends_it() {
    let world = World::start().await;
    let commit = world.push(plans("resource \"terraform_data\" {{\n")).await;
    assert_contains(world.reaches(&commit, "failed").await.error(), "main.tf:1");
    world.deploy(plans(&resource("web"))).await;
}

#[tokio::test]
async fn a_failed_plan_leaves_nothing_to_approve() {
    let world = World::start().await;
    let main = r#"resource "terraform_data" "web" {
      lifecycle {
        precondition {
          condition     = var.prefix == "other"
          error_message = "Wrong prefix."
        }
      }
    }"#;
    let run = world.reaches(&world.push(plans(main)).await, "failed").await;
    assert_eq!(run.stages_that("failed"), ["plan"]);
    assert_contains(&world.api.log(&run).await, "Wrong prefix.");
    assert!(run.plan.is_none());
}

#[tokio::test]
async fn a_failed_apply_is_red_and_its_plan_is_used_up() {
    let world = World::start().await;
    let main = world.probe().resource("web").replace("env |", "trap 'exit 1' EXIT; env |");
    let run = world.propose(plans(&main)).await;
    world.api.approve(&run).await.ok();
    assert_eq!(world.reaches(&run, "failed").await.stages_that("failed"), ["apply"]);
    world.api.approve(&run).await.refused(409);
    world.github().shows(&world.repo().head(), "plangate", "failure").await;
    assert_eq!(world.probe().visits("web").len(), 1);
}

#[tokio::test]
async fn a_missing_terraform_binary_names_the_setting() {
    let world = Setup::new().await.set("terraform.binary", "no-such-terraform").start().await;
    let commit = world.push(plans(&resource("web"))).await;
    assert_contains(world.reaches(&commit, "failed").await.error(), "terraform.binary");
    world.github().shows(&commit, "plangate", "failure").await;
}

#[tokio::test]
async fn a_bad_plangate_toml_fails_the_commit() {
    let world = World::start().await;
    let commit = world.push(plans(&resource("web")).with("plangate.toml", "[[stack]\n")).await;
    assert_contains(world.reaches(commit.stack("settings"), "failed").await.error(), "plangate.toml");
    world.github().shows(&commit, "plangate", "failure").await;
}
