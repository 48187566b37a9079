//! The command that runs SQL.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

use crate::Context;
use crate::failure::{Failure, Result};

#[derive(Args)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
#[command(
    after_help = r#"A table is a dataset's name, or any REF in double quotes. SQL only reads.

Examples:
  cullet sql 'SELECT Date, Price FROM oil ORDER BY Price DESC LIMIT 5'
  cullet sql 'SELECT * FROM oil EXCEPT SELECT * FROM "oil@2026-03-01"' -o new.parquet
  cullet sql 'DESCRIBE oil'"#
)]
pub struct Sql {
    /// The query, or - to read it from standard input
    query: String,
    /// table, csv, ndjson, json, parquet or arrow [default: by the file's extension, else table on
    /// a terminal and csv elsewhere]
    #[arg(long)]
    format: Option<Output>,
    /// The file to write, which appears only once it is whole [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The memory for sorts, groups and joins [default: half of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Stop the query after this long, such as 30s
    #[arg(long, value_name = "TIME")]
    time: Option<humantime::Duration>,
}

#[cfg(feature = "sql")]
type Output = cullet_query::sql::Output;
#[cfg(not(feature = "sql"))]
type Output = String;

impl Sql {
    #[cfg(feature = "sql")]
    pub fn run(self, context: &Context) -> Result<()> {
        use std::io::{self, IsTerminal};

        use cullet_query::sql::{Engine, Limits, MAX_QUERY_BYTES, Options};

        use super::files;
        use crate::print::{count, json, notice};

        let path = self.output.as_deref().filter(|path| !files::is_standard(path));
        let is_terminal = path.is_none() && io::stdout().is_terminal();
        let usual = match (context.json && path.is_none(), is_terminal) {
            (true, _) => Output::Json,
            (false, true) => Output::Table,
            (false, false) => Output::Csv,
        };
        let format = match (self.format, path.filter(|path| path.extension().is_some())) {
            (None, Some(path)) => Output::from_path(path).ok_or_else(|| {
                let path = path.display();
                Failure::Refused(format!("{path} names no format of results; give --format"))
            })?,
            (format, _) => format.unwrap_or(usual),
        };
        if is_terminal && matches!(format, Output::Parquet | Output::Arrow) {
            let advice = "that format is binary; write it with -o FILE, or pipe it";
            return Err(Failure::Refused(advice.to_owned()));
        }
        let query = match self.query.as_str() {
            "-" => String::from_utf8(files::small("-".as_ref(), MAX_QUERY_BYTES)?)
                .map_err(|_| Failure::Refused("the query is not UTF-8 text".to_owned()))?,
            _ => self.query,
        };

        let time = self.time.map(Into::into);
        let mut limits = Limits { time, feed_time: time, ..Limits::default() };
        limits.memory =
            self.memory.and_then(|size| size.0.try_into().ok()).unwrap_or(limits.memory);
        let engine = Engine::new(context.open()?, limits);
        let rows = files::write_whole(path, None, |out| {
            Ok(engine.write(&query, &Options::default(), format, out)?)
        })?;
        match path {
            Some(_) if context.json => json(&serde_json::json!({ "rows": rows }))?,
            Some(path) => {
                notice(format_args!("wrote {} to {}", count(rows, "row"), path.display()))
            }
            None => {}
        }
        Ok(())
    }

    #[cfg(not(feature = "sql"))]
    pub fn run(self, _: &Context) -> Result<()> {
        Err(Failure::Refused(cullet_query::NO_SQL.to_owned()))
    }
}
