//! The pages, in a browser.

use crate::harness::*;

#[tokio::test]
async fn an_approver_finds_a_run_in_the_list_and_rejects_it() {
    let world = World::start().await;
    let browser = world.browser("alice").await;
    browser.screenshot("runs-empty").await;
    let run = world.propose(plans(&resource("web"))).await;
    browser.visit("/").await;
    browser.screenshot("runs").await;

    browser.click(&format!("a[href='{}']", run.page())).await;
    assert_contains(&browser.text().await, "terraform_data.web");
    browser.click("button#reject").await;
    browser.shows_state("rejected").await;
    assert!(!browser.has("button#approve").await);
    browser.screenshot("run-rejected").await;
}

#[tokio::test]
async fn a_viewer_sees_the_plan_as_text_and_no_buttons() {
    let world = World::start().await;
    let markup = "<b id=injected>bold</b>";
    let main =
        format!("resource \"terraform_data\" \"web\" {{\n  for_each = toset([{markup:?}])\n  input = each.key\n}}\n");
    let run = world.propose(plans(&main)).await;
    let browser = world.browser("viewer").await;
    browser.visit(&run.page()).await;
    assert_contains(&browser.text().await, markup);
    assert!(!browser.has("#injected, button#approve, button#reject").await);

    let failed = world.reaches(&world.push(plans("not terraform {")).await, "failed").await;
    browser.visit(&failed.page()).await;
    assert_contains(&browser.text().await, "main.tf");
    browser.screenshot("run-failed").await;
}
