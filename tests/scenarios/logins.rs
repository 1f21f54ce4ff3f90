//! Nothing is open without a login.

use crate::harness::*;

#[tokio::test]
async fn the_api_needs_a_valid_token() {
    let world = World::start().await;
    let run = world.propose(plans(&resource("web"))).await;
    for client in [world.anonymous(), world.anonymous().with_token("a-guess")] {
        for path in ["/api/v1/runs".into(), run.api(""), run.api("/plan"), run.api("/log")] {
            client.get(&path).await.refused(401);
        }
        client.approve(&run).await.refused(401);
        for action in ["reject", "cancel", "replan", "release-state"] {
            client.act(&run, action).await.refused(401);
        }
    }
}

#[tokio::test]
async fn pages_need_a_session_and_health_checks_do_not() {
    let world = World::start().await;
    for path in ["/", "/runs/1"] {
        assert_contains(world.anonymous().get(path).await.redirect().unwrap(), "/login");
    }
    for path in ["/healthz", "/readyz"] {
        world.anonymous().get(path).await.ok();
    }
}

#[tokio::test]
async fn a_login_link_works_once() {
    let world = World::start().await;
    let link = world.login_link("alice");
    let first = world.anonymous().get(&link).await;
    assert_eq!(first.redirect(), Some("/"));
    assert_contains(first.cookie().unwrap(), "HttpOnly");
    assert_eq!(world.anonymous().get(&link).await.cookie(), None);
}

#[tokio::test]
async fn a_form_needs_the_csrf_token_of_its_own_session() {
    let world = World::start().await;
    let run = world.propose(plans(&resource("web"))).await;
    let (alice, bob) = (world.session("alice").await, world.session("bob").await);
    let (own, other) = (alice.get(&run.page()).await, bob.get(&run.page()).await);
    let submit = async |action: &str, csrf: &str| {
        alice.submit(&format!("{}/{action}", run.page()), &[("csrf", csrf), ("digest", run.digest())]).await.status
    };

    for action in ["approve", "reject", "cancel", "replan"] {
        assert_eq!([submit(action, "").await, submit(action, other.field("csrf")).await], [403, 403]);
    }
    alice.approve(&run).await.refused(401);
    assert_eq!(submit("approve", own.field("csrf")).await, 303);
    world.reaches(&run, "applied").await;
}
