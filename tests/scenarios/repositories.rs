//! One daemon, several repositories.

use crate::harness::*;

#[tokio::test]
async fn each_repository_has_its_own_state_statuses_and_people() {
    let world = Setup::new().await.repo("acme/other").environment("approvers", ["carol"]).start().await;
    let carol = world.user("carol");
    let ours = world.push(plans(&resource("ours"))).await;
    let theirs = world.push_to(&world.setup.repos[1], plans(&resource("theirs"))).await;
    world.api.apply(&ours).await;

    let run = carol.reaches(&theirs, "awaiting_approval").await;
    assert!(world.api.runs_of(&theirs).await.is_empty());
    for reply in [world.api.get(&run.api("/log")).await, world.api.approve(&run).await] {
        assert!([403, 404].contains(&reply.status), "{reply:?}");
    }
    assert_eq!(carol.apply(&run).await.counts(), (1, 0, 0));
    for commit in [&ours, &theirs] {
        world.github().shows(commit, "plangate", "success").await;
    }
}

#[tokio::test]
async fn an_unreachable_repository_does_not_stop_the_others() {
    let setup = Setup::new().await.repo("acme/gone");
    std::fs::remove_dir_all(&setup.repos[1].remote).unwrap();
    let world = setup.start().await;
    world.daemon.logs("acme/gone").await;
    world.deploy(plans(&resource("web"))).await;
}

#[tokio::test]
async fn a_renamed_branch_and_a_killed_fetch_do_not_stop_the_mirror() {
    let world = crate::harness::World::start().await;
    world.repo().push(plans(&resource("first")));
    world.repo().git(&["push", "origin", "main:fix/x"]);
    world.propose(plans(&resource("second"))).await;

    world.repo().git(&["push", "origin", ":fix/x"]);
    world.repo().git(&["push", "origin", "main:fix"]);
    std::fs::write(world.data("mirrors/acme/infra.git/refs/heads/main.lock"), "").unwrap();
    assert_eq!(world.propose(plans(&resource("third"))).await.counts(), (1, 0, 0));
}
