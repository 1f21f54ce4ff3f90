//! From one node to a fleet.

use super::STATE;
use crate::harness::*;
use crate::postgres::Postgres;

#[tokio::test]
async fn runs_logs_tokens_audit_and_a_waiting_plan_move_to_a_fleet() {
    let setup = Setup::new().await.azure().await.environment("state", Setup::pinned_state()).set("database", ());
    setup.create_state_container().await;
    let mut world = setup.start().await;
    let applied = world.deploy(plans(&resource("old"))).await;
    let waiting = world.propose(plans(&resource("new"))).await;
    let records = async |world: &World| {
        let runs = world.api.get("/api/v1/runs").await.ok().text.replace(&world.api.url, "");
        (runs, world.api.log(&applied).await, world.api.get(&waiting.api("/plan")).await.ok().text)
    };
    let before = records(&world).await;
    world.daemon.kill();

    let postgres = Postgres::create();
    world.set("database", postgres.url());
    world.set("storage", world.setup.create_fleet_storage().await);
    world.setup.postgres = Some(postgres);
    let mut early = world.setup.spawn();
    assert_eq!(early.exit_code().await, Some(2));
    assert_contains(&early.log(), "plangate migrate");

    assert_contains(&world.setup.command(&["migrate"]), "rows to PostgreSQL");
    world.set("node.worker", false);
    world.restart().await;
    let _worker = world.setup.node("worker", &[]).await;
    assert_eq!(records(&world).await, before);
    assert_contains(&world.user("admin").get("/api/v1/audit").await.ok().text, applied.digest());

    world.api.apply(&waiting).await;
    assert_contains(&world.setup.blob_state(STATE).await.unwrap(), "\"new\"");
    assert_eq!(world.deploy(plans(&resource("newer"))).await.id, waiting.id + 1);
}

#[tokio::test]
async fn one_node_on_postgresql_grows_into_a_fleet_and_keeps_its_key() {
    let mut world =
        Setup::new().await.azure().await.environment("state", Setup::pinned_state()).on_postgres().start().await;
    let key = std::fs::read(world.data("fingerprint.key")).unwrap();
    world.daemon.kill();
    world.set("storage", world.setup.create_fleet_storage().await);
    assert_contains(&world.setup.refused_node(&[]).await, "start it with [storage] first");

    world.restart().await;
    let second = world.setup.node("second", &[]).await;
    for file in [world.data("fingerprint.key"), second.data("fingerprint.key")] {
        assert_eq!(std::fs::read(file).unwrap(), key);
    }
}
