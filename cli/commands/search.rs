//! Ranked search.

use clap::Args;
use cullet_fragments::rows::{Format, Names};

use crate::Context;
use crate::failure::Result;

#[derive(Args)]
#[command(after_help = "Example: cullet search papers stained glass --limit 5")]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub struct Search {
    /// The state to search
    #[arg(value_name = "REF")]
    reference: String,
    /// The words to find. Case, accents and punctuation do not count
    #[arg(required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    /// Where to look, spelled as a line of CSV [default: the columns of the text index, else all]
    #[arg(long, value_name = "A,B")]
    columns: Vec<Names>,
    /// Find rows with any of the words, instead of all
    #[arg(long)]
    any: bool,
    /// Print at most this many rows [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// The format to print [default: the dataset's own]
    #[arg(long)]
    format: Option<Format>,
}

impl Search {
    #[cfg(feature = "sql")]
    pub fn run(self, context: &Context) -> Result<()> {
        use cullet_query::{SearchOptions, search};

        use crate::print::{count, notice};

        let state = context.open()?.state(&self.reference)?;
        let usual = SearchOptions::default();
        let limit = self.limit.unwrap_or(usual.limit);
        let columns = Names::joined(self.columns);
        let options = SearchOptions { columns, any: self.any, limit, ..usual };
        let hits = search(&state, &self.words.join(" "), &options)?;
        if context.json {
            return super::files::write_whole(None, None, |out| hits.write_json(out));
        }
        super::files::write_whole(None, None, |out| hits.write_rows(self.format, out))?;
        if hits.total == 0 {
            notice("no row matches");
        } else if hits.total > limit as u64 {
            notice(format_args!(
                "the best {limit} of {}; --limit gives more",
                count(hits.total, "hit")
            ));
        }
        Ok(())
    }

    #[cfg(not(feature = "sql"))]
    pub fn run(self, _: &Context) -> Result<()> {
        Err(crate::failure::Failure::Refused(cullet_query::NO_SQL.to_owned()))
    }
}
