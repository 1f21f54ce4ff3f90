//! Headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use super::{Daemon, Scratch, until};

const FLAGS: &[&str] = &[
    "--headless",
    "--window-size=1280,1200",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    page: fantoccini::Client,
    _driver: Daemon,
    _scratch: Scratch,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let scratch = Scratch::create();
        let home = scratch.join("");
        let mut command = Command::new(program("chromedriver"));
        command.arg("--port=0").current_dir(&home).env("HOME", &home).env("TMPDIR", &home);
        let mut driver = Daemon::spawn(&mut command, &scratch);
        let port = driver.prints(r"started successfully on port (\d+)").await;

        let profile = format!("--user-data-dir={}", scratch.join("profile").display());
        let mut flags = [FLAGS, &[&profile]].concat();
        // Chromium's sandbox refuses to start as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "binary": program("chromium"), "args": flags });
        let page = ClientBuilder::new(HttpConnector::new())
            .capabilities([("goog:chromeOptions".into(), options)].into_iter().collect())
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        page.goto(url).await.unwrap();
        Self { page, _driver: driver, _scratch: scratch }
    }

    /// Goes to a path on the same server.
    pub async fn visit(&self, path: &str) {
        let url = self.page.current_url().await.unwrap().join(path).unwrap();
        self.page.goto(url.as_str()).await.unwrap();
    }

    pub async fn click(&self, selector: &str) {
        self.page.find(Locator::Css(selector)).await.unwrap().click().await.unwrap();
    }

    pub async fn has(&self, selector: &str) -> bool {
        !self.page.find_all(Locator::Css(selector)).await.unwrap().is_empty()
    }

    /// Waits, without reloading, until the page shows a run in this state.
    pub async fn shows_state(&self, state: &str) {
        let selector = format!("[data-state={state}]");
        until(&format!("the page to show {state}"), async || self.page.find(Locator::Css(&selector)).await.ok()).await;
    }

    /// The text that a person can see.
    pub async fn text(&self) -> String {
        self.page.execute("return document.body.innerText", vec![]).await.unwrap().as_str().unwrap().into()
    }

    /// Writes `target/screenshots/NAME.png`.
    pub async fn screenshot(&self, name: &str) {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("screenshots");
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join(format!("{name}.png")), self.page.screenshot().await.unwrap()).unwrap();
    }
}

fn program(name: &str) -> std::path::PathBuf {
    which::which(name).unwrap_or_else(|_| panic!("{name} is not on PATH: run `make test`, which installs it"))
}
