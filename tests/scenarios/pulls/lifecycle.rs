//! Whatever happens to a pull request, it ends in the right plan and a final status.

use serde_json::json;

use crate::harness::*;

async fn planned_after(world: &World, earlier: &Run, head: &Commit) -> Run {
    let newer = async || world.api.runs_of(head).await.into_iter().find(|run| run.id > earlier.id);
    world.reaches(&until("another plan", newer).await, "planned").await
}

#[tokio::test]
async fn a_pull_request_is_planned_again_through_all_that_can_happen_to_it() {
    let world = World::start().await;
    world.push(plans("")).await;
    let draft = Pull { draft: true, ..world.prepare_pull(Files::one("plans/a.tf", &resource("a")), false) };
    let pull = world.announce("opened", draft).await;
    let run = world.reaches(&pull.head, "planned").await;

    world.push(Files::one("plans/b.tf", &resource("b"))).await;
    let mut run = planned_after(&world, &run, &pull.head).await;
    assert_eq!(run.counts(), (2, 0, 0), "the target has moved on");

    for (action, away) in
        [("closed", Pull { open: false, ..pull.clone() }), ("edited", Pull { base: "other".into(), ..pull.clone() })]
    {
        world.announce(action, away).await;
        until("it to be let go", async || {
            (world.api.get("/api/v1/audit?action=leave_commit").await.text.lines().count()
                > usize::from(action == "edited"))
            .then_some(())
        })
        .await;
        world.announce("reopened", pull.clone()).await;
        run = planned_after(&world, &run, &pull.head).await;
    }

    world.comment(&pull, "alice", &format!("plangate plan {}", &pull.head.sha[..7])).await;
    let run = planned_after(&world, &run, &pull.head).await;
    let check = json!({ "head_sha": pull.head.sha, "name": "plangate/production/plans" });
    let rerun = json!({ "action": "rerequested", "check_run": check, "repository": { "full_name": pull.head.repo }, "sender": { "login": "author" } });
    world.deliver(&Webhook::new("check_run", rerun)).await;
    planned_after(&world, &run, &pull.head).await;

    world.repo().git(&["branch", "--force", &pull.branch, "main"]);
    let forced = world.push_to_pull(&pull, Files::one("plans/b.tf", "")).await;
    world.reaches(&forced.head, "no_changes").await;
    world.github().shows(&forced.head, "plangate", "success").await;
}

#[tokio::test]
async fn a_merge_queue_is_really_planned() {
    let world = World::start().await;
    let base = world.push(plans("")).await;
    for (number, main, state, status) in
        [(1, resource("web"), "planned", "success"), (2, "broken {".into(), "failed", "failure")]
    {
        let name = format!("gh-readonly-queue/main/pr-{number}-{}", base.sha);
        world.repo().branch(&name);
        let head = world.repo().push_branch(&name, plans(&main), &[format!("refs/heads/{name}")]);
        let group = json!({ "head_sha": head.sha, "head_ref": format!("refs/heads/{name}") });
        let event =
            json!({ "action": "checks_requested", "merge_group": group, "repository": { "full_name": head.repo } });
        world.deliver(&Webhook::new("merge_group", event)).await;
        assert_eq!(world.reaches(&head, state).await.pull, Some(number));
        world.github().shows(&head, "plangate", status).await;
    }
}
