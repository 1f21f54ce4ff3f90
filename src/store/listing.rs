//! A filtered page of rows, newest first.

use anyhow::Result;
use sqlx::AssertSqlSafe;
use sqlx::any::AnyRow;

use super::Db;

/// Only fixed text goes into the SQL; every value is bound.
pub struct Listing {
    select: &'static str,
    id: &'static str,
    conditions: Vec<String>,
    values: Vec<String>,
}

impl Listing {
    pub fn new(select: &'static str, id: &'static str) -> Self {
        Self { select, id, conditions: vec![format!("{id} < $1")], values: Vec::new() }
    }

    fn placeholder(&mut self, value: String) -> String {
        self.values.push(value);
        format!("${}", self.values.len() + 2)
    }

    /// `comparison` is such as `state =`. With no value it does not filter.
    pub fn with(mut self, comparison: &'static str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            let placeholder = self.placeholder(value.to_string());
            self.conditions.push(format!("{comparison} {placeholder}"));
        }
        self
    }

    pub fn with_number(mut self, column: &'static str, value: Option<i64>) -> Self {
        self.conditions.extend(value.map(|value| format!("{column} = {value}")));
        self
    }

    pub fn in_repos(mut self, repos: &[&str]) -> Self {
        // The empty name keeps the list valid SQL when there is no repository.
        let listed: Vec<_> = repos.iter().chain(&[""]).map(|repo| self.placeholder(repo.to_string())).collect();
        self.conditions.push(format!("repo IN ({})", listed.join(", ")));
        self
    }

    pub async fn fetch(self, db: &mut Db, before: Option<i64>, limit: usize) -> Result<Vec<AnyRow>> {
        let sql = format!("{} WHERE {} ORDER BY {} DESC LIMIT $2", self.select, self.conditions.join(" AND "), self.id);
        let query = sqlx::query(AssertSqlSafe(sql)).bind(before.unwrap_or(i64::MAX)).bind(i64::try_from(limit)?);
        Ok(self.values.into_iter().fold(query, |query, value| query.bind(value)).fetch_all(db.link()).await?)
    }
}
