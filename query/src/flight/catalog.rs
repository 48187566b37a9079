//! What drivers ask before they query: tables, keys, types and what the server can do.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow_flight::sql::metadata::{
    GetTablesBuilder, SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData,
    XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Command, CommandGetPrimaryKeys, CommandGetTables, Nullable, Searchable, SqlInfo,
    SqlSupportedTransaction, XdbcDataType,
};
use arrow_schema::{DataType, Field, Schema};

use super::blocking;
use crate::sql::information::place;
use crate::sql::{CATALOG, Engine, SCHEMA, SqlError};

const TABLE: &str = "TABLE";

/// The answer to `command`, if it is a question about the catalog.
pub(super) async fn answer(
    engine: &Engine,
    command: Command,
) -> Result<Option<RecordBatch>, SqlError> {
    let batch = match command {
        Command::CommandGetCatalogs(command) => {
            let mut builder = command.into_builder();
            places(engine).await?.into_iter().for_each(|(catalog, _)| builder.append(catalog));
            builder.build()
        }
        Command::CommandGetDbSchemas(command) => {
            let mut builder = command.into_builder();
            for (catalog, schema) in places(engine).await? {
                builder.append(catalog, schema);
            }
            builder.build()
        }
        Command::CommandGetTableTypes(command) => {
            let mut builder = command.into_builder();
            builder.append(TABLE);
            builder.build()
        }
        Command::CommandGetTables(command) => return tables(engine, command).await.map(Some),
        Command::CommandGetPrimaryKeys(command) => return key(engine, command).await.map(Some),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_foreign_keys()),
        Command::CommandGetSqlInfo(command) => {
            abilities().and_then(|all| command.into_builder(&all).build())
        }
        Command::CommandGetXdbcTypeInfo(command) => {
            types().and_then(|all| command.into_builder(&all).build())
        }
        _ => return Ok(None),
    };
    Ok(Some(batch.map_err(unbuilt)?))
}

fn unbuilt(error: arrow_flight::error::FlightError) -> SqlError {
    SqlError::Query(error.to_string())
}

async fn table_names(engine: &Engine) -> Result<Vec<String>, SqlError> {
    let lister = engine.clone();
    blocking(move || lister.tables()).await
}

async fn places(engine: &Engine) -> Result<BTreeSet<(&'static str, &'static str)>, SqlError> {
    let tables = table_names(engine).await?;
    Ok(tables.iter().map(|table| place(table)).chain([(CATALOG, SCHEMA)]).collect())
}

async fn tables(engine: &Engine, command: CommandGetTables) -> Result<RecordBatch, SqlError> {
    // A schema can cost a scan, so the names are filtered first.
    let mut names = CommandGetTables { include_schema: false, ..command.clone() }.into_builder();
    for name in table_names(engine).await? {
        let (catalog, schema) = place(&name);
        names.append(catalog, schema, name, TABLE, &Schema::empty()).map_err(unbuilt)?;
    }
    let names = names.build().map_err(unbuilt)?;
    if !command.include_schema {
        return Ok(names);
    }
    let mut described = GetTablesBuilder::from(command);
    for name in names["table_name"].as_string::<i32>().iter().flatten() {
        let ((catalog, schema), columns) = (place(name), engine.table_schema(name).await?);
        described.append(catalog, schema, name, TABLE, &columns).map_err(unbuilt)?;
    }
    described.build().map_err(unbuilt)
}

async fn key(engine: &Engine, command: CommandGetPrimaryKeys) -> Result<RecordBatch, SqlError> {
    let is_here = command.catalog.is_none_or(|name| name == CATALOG)
        && command.db_schema.is_none_or(|name| name == SCHEMA);
    let (repository, table) = (engine.repository().clone(), command.table.clone());
    let key = match is_here {
        true => blocking(move || Ok(repository.state(&table)?.describe()?.key)).await?,
        false => Vec::new(),
    };
    let same = |text| Arc::new(StringArray::from(vec![text; key.len()])) as ArrayRef;
    let sequence = Int32Array::from_iter_values((1..).take(key.len()));
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("catalog_name", same(Some(CATALOG)), true),
        ("db_schema_name", same(Some(SCHEMA)), true),
        ("table_name", same(Some(&command.table)), false),
        ("column_name", Arc::new(StringArray::from_iter_values(&key)), false),
        ("key_name", same(None), true),
        ("key_sequence", Arc::new(sequence), false),
    ])?)
}

fn no_foreign_keys() -> RecordBatch {
    let names = [("catalog", true), ("db_schema", true), ("table", false), ("column", false)];
    let side = |side: &str| {
        names.map(|(name, is_optional)| {
            Field::new(format!("{side}_{name}_name"), DataType::Utf8, is_optional)
        })
    };
    let rest = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    RecordBatch::new_empty(Arc::new(Schema::new([&side("pk")[..], &side("fk"), &rest].concat())))
}

fn abilities() -> arrow_flight::error::Result<SqlInfoData> {
    let mut all = SqlInfoDataBuilder::new();
    all.append(SqlInfo::FlightSqlServerName, "Cullet");
    all.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    all.append(SqlInfo::FlightSqlServerArrowVersion, datafusion::arrow::ARROW_VERSION);
    all.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    all.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    for can in [SqlInfo::FlightSqlServerReadOnly, SqlInfo::FlightSqlServerSql] {
        all.append(can, true);
    }
    for cannot in [
        SqlInfo::FlightSqlServerSubstrait,
        SqlInfo::FlightSqlServerCancel,
        SqlInfo::FlightSqlServerBulkIngestion,
        SqlInfo::SqlDdlCatalog,
        SqlInfo::SqlDdlSchema,
        SqlInfo::SqlDdlTable,
        SqlInfo::SqlTransactionsSupported,
    ] {
        all.append(cannot, false);
    }
    all.build()
}

fn types() -> arrow_flight::error::Result<XdbcTypeInfoData> {
    let mut all = XdbcTypeInfoDataBuilder::new();
    for (name, data_type) in [
        ("BOOLEAN", XdbcDataType::XdbcBit),
        ("TINYINT", XdbcDataType::XdbcTinyint),
        ("SMALLINT", XdbcDataType::XdbcSmallint),
        ("INTEGER", XdbcDataType::XdbcInteger),
        ("BIGINT", XdbcDataType::XdbcBigint),
        ("DECIMAL", XdbcDataType::XdbcDecimal),
        ("REAL", XdbcDataType::XdbcReal),
        ("DOUBLE", XdbcDataType::XdbcDouble),
        ("VARCHAR", XdbcDataType::XdbcVarchar),
        ("BYTEA", XdbcDataType::XdbcVarbinary),
        ("DATE", XdbcDataType::XdbcDate),
        ("TIME", XdbcDataType::XdbcTime),
        ("TIMESTAMP", XdbcDataType::XdbcTimestamp),
    ] {
        let is_text = data_type == XdbcDataType::XdbcVarchar;
        all.append(XdbcTypeInfo {
            type_name: name.to_owned(),
            data_type,
            sql_data_type: data_type,
            nullable: Nullable::NullabilityNullable,
            case_sensitive: is_text,
            searchable: if is_text { Searchable::Full } else { Searchable::Basic },
            ..XdbcTypeInfo::default()
        });
    }
    all.build()
}
