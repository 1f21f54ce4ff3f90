//! Changes that may lose data.

use super::{Action, ResourceChange};

/// Types that hold data. A `*` at one end stands for any text.
const HOLDS_DATA: &[&str] = &[
    // Azure deletes a group with all that is in it.
    "azurerm_resource_group",
    "azurerm_storage_account",
    "azurerm_storage_blob",
    "azurerm_storage_container",
    "azurerm_storage_data_lake_gen2_*",
    "azurerm_storage_queue",
    "azurerm_storage_share",
    "azurerm_storage_table",
    "azurerm_data_lake_store",
    "azurerm_netapp_volume",
    "azurerm_elastic_san_volume",
    "azurerm_managed_disk",
    "azurerm_managed_lustre_file_system",
    "azurerm_snapshot",
    "*_virtual_machine",
    "azurerm_key_vault",
    "azurerm_key_vault_certificate",
    "azurerm_key_vault_key",
    "azurerm_key_vault_managed_hardware_security_module",
    "azurerm_key_vault_secret",
    "azurerm_recovery_services_vault",
    "azurerm_data_protection_backup_vault",
    "*_database",
    "*_flexible_server",
    "*sql_server",
    "*sql_managed_instance",
    "*sql_pool",
    "azurerm_mariadb_server",
    "azurerm_mongo_cluster",
    "azurerm_cosmosdb_account",
    "azurerm_cosmosdb_cassandra_*",
    "azurerm_cosmosdb_gremlin_graph",
    "azurerm_cosmosdb_mongo_collection",
    "azurerm_cosmosdb_postgresql_cluster",
    "azurerm_cosmosdb_sql_container",
    "azurerm_cosmosdb_table",
    "azurerm_redis_cache",
    "azurerm_redis_enterprise_cluster",
    "azurerm_managed_redis",
    "azurerm_kusto_cluster",
    "azurerm_search_service",
    "azurerm_synapse_workspace",
    "azurerm_log_analytics_workspace",
    "azurerm_container_registry",
    "azurerm_app_configuration",
    "aws_s3_bucket",
    "aws_db_instance",
    "aws_rds_cluster",
    "aws_dynamodb_table",
    "aws_ebs_volume",
    "google_storage_bucket",
    "google_sql_database_instance",
    "google_compute_disk",
    "kubernetes_persistent_volume*",
];

impl ResourceChange {
    pub fn loses_data(&self) -> bool {
        let kind = self.resource_type.as_str();
        let matches = |pattern: &&str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(end), _) => kind.ends_with(end),
            (_, Some(start)) => kind.starts_with(start),
            _ => kind == *pattern,
        };
        matches!(self.action, Action::Delete | Action::Replace) && HOLDS_DATA.iter().any(matches)
    }
}
