//! `render = "oam"`, which needs no leave to run commands.

use super::*;

#[tokio::test]
async fn the_oam_example_goes_from_push_to_applied_with_a_remote_component_added() {
    let world = World::start().await;
    world.api.apply(world.push(example("oam")).await.stack("shop")).await;
    let settings = json!({ "GREETING": "Welcome", "DATABASE_HOST": "prod-orders.example.org" });
    assert_eq!(applied(&world, "shop", "site", "input"), json!({ "name": "prod-storefront", "settings": settings }));

    let modules = Repo::create(&world.setup.scratch.join("shared"), "modules");
    modules.push(Files::stack("azure/queue", &resource("queue")));
    let definition = json!({
        "kind": "ComponentDefinition",
        "metadata": { "name": "queue" },
        "spec": { "schematic": { "terraform": {
            "type": "remote", "configuration": format!("file://{}", modules.remote.display()), "path": "azure/queue",
        } } },
    });
    let component = "    - { name: jobs, type: queue, traits: [{ type: scaler }] }\n";
    let files = Files::one("app/application.yaml", &(example_file("oam/app/application.yaml") + component))
        .with("app/definitions/queue.yaml", &definition.to_string());
    let run = world.reaches(world.push(files).await.stack("shop"), "awaiting_approval").await;
    assert_eq!(run.counts(), (1, 0, 0));
    assert_contains(run.notice.as_ref().unwrap(), "traits (scaler) of \"jobs\"");
    let browser = world.browser("alice").await;
    browser.visit(&run.page()).await;
    browser.screenshot("run-generated").await;
    world.api.apply(&run).await;
    assert_eq!(applied(&world, "shop", "queue", "input"), "prod-queue");
}

#[test]
fn check_renders_oam_and_leaves_the_repository_as_it_was() {
    let scratch = Scratch::create();
    example("oam").write_to(&scratch.join(""));
    assert_eq!(check(&scratch).0, 0);

    let unprefixed = "        resource \"azurerm_storage_account\" \"logs\" { name = var.name }\n";
    scratch.write("app/definitions/web-app.yaml", &(example_file("oam/app/definitions/web-app.yaml") + unprefixed));
    let (code, output) = check(&scratch);
    assert_eq!(code, 1, "{output}");
    assert_contains(&output, "app/oam-modules/web-app/main.tf:8");
    assert_eq!(scratch.join("app").read_dir().unwrap().count(), 2);
}
