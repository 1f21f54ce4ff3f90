//! Allow-lists, and the rules that a pull request cannot change for itself.

use crate::harness::*;

const EXTERNAL: &str = "data \"external\" \"script\" {\n  program = [\"true\"]\n}\n";
const FOREIGN: &str = "terraform {\n  required_providers {\n    odd = { source = \"acme/odd\" }\n  }\n}\n";

fn calling(source: &str) -> String {
    format!("module \"called\" {{\n  source = \"{source}\"\n}}\n")
}

/// A module in a repository of its own, below `parent` in the test's directory. Gives its source.
fn publish(world: &World, parent: &str, name: &str, main: &str) -> String {
    let module = Repo::create(&world.setup.scratch.join(parent), name);
    module.push(Files::one("main.tf", main));
    format!("git::file://{}", module.remote.display())
}

#[tokio::test]
async fn what_is_not_allowed_is_refused_before_init_and_the_setting_is_named() {
    let mut world = Setup::new().await.watch_terraform().start().await;
    world.reaches(&world.push(plans("")).await, "no_changes").await;
    let unlisted = publish(&world, "unlisted", "module", "");
    for (main, expected) in [
        (FOREIGN, "the provider \"acme/odd\" is not allowed. An admin can add it to repo.allow.providers"),
        (&calling(&unlisted), "repo.allow.modules"),
        (EXTERNAL, "repo.allow.external"),
    ] {
        let pull = world.open_pull(plans(&calling("../inner")).with("inner/main.tf", main)).await;
        let run = world.reaches(&pull.head, "failed").await;
        assert_contains(run.error(), "inner/main.tf:");
        assert_contains(run.error(), expected);
        world.close_pull(&pull).await;
    }
    assert_eq!(world.probe().visits("before-init").len(), 1);

    // Once allowed, it gets as far as `init`, which finds no such provider in the mirror.
    world.set("repo.0.allow.external", true);
    world.restart().await;
    let pull = world.open_pull(plans(&(EXTERNAL.to_owned() + "# again"))).await;
    assert_contains(world.reaches(&pull.head, "failed").await.error(), "hashicorp/external");
}

#[tokio::test]
async fn a_downloaded_module_is_checked_before_any_provider_runs() {
    let mut setup = Setup::new().await.watch_terraform().set("repo.0.allow.providers", ["hashicorp/external"]);
    setup.settings.push("terraform.readable", setup.scratch.join("unlisted"));
    let world = setup.start().await;
    world.reaches(&world.push(plans("")).await, "no_changes").await;
    let unlisted = publish(&world, "unlisted", "module", "");
    for (name, main, expected) in [
        ("implies", "resource \"random_id\" \"id\" {}\n", "repo.allow.providers"),
        ("calls", &calling(&unlisted), "repo.allow.modules"),
        ("runs", EXTERNAL, "repo.allow.external"),
    ] {
        let pull = world.open_pull(plans(&calling(&publish(&world, "shared", name, main)))).await;
        assert_contains(world.reaches(&pull.head, "failed").await.error(), expected);
    }
    assert_eq!(world.probe().visits("before-validate").len(), 1);
}

#[tokio::test]
async fn a_pull_request_is_held_to_the_target_branchs_name_rules_but_may_rename_the_variable() {
    let world = World::start().await;
    let rules = "[names.types.terraform_data]\nargument = \"input\"\n";
    world.propose(plans(&resource("web")).with("plangate.toml", rules)).await;

    let bare = "resource \"terraform_data\" \"bare\" {\n  input = \"bare\"\n}\n";
    let pull = world.open_pull(plans(bare).with("plangate.toml", "[names]\nenabled = false\n")).await;
    assert_eq!(world.reaches(&pull.head, "failed").await.stages_that("failed"), ["names"]);

    let renamed = plans(&resource("web").replace("var.prefix", "var.stage"))
        .with("plans/variables.tf", "variable \"stage\" {}\n")
        .with("plangate.toml", &format!("[names]\nvariable = \"stage\"\n{rules}"));
    world.reaches(&world.open_pull(renamed).await.head, "planned").await;
}
