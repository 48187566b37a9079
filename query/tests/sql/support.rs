use cullet_fragments::rows::Input;
use cullet_fragments::schema::Schema;
use cullet_fragments::{CreateOptions, Repository, Result, WriteOptions, Written};
use cullet_query::sql::{Engine, Limits, Options, Output, SqlError};
use tempfile::TempDir;

pub const RIVERS: &str = "Name,Km,sea\nNile,6650,Mediterranean\nRhine,1233,North\nPo,652,\n";

pub struct Store {
    pub repository: Repository,
    pub engine: Engine,
    pub folder: TempDir,
}

impl Store {
    pub fn new() -> Store {
        Store::with(Limits { threads: 3, ..Limits::default() })
    }

    pub fn with(limits: Limits) -> Store {
        let folder = TempDir::new().unwrap();
        let repository = Repository::open_or_init(&folder.path().join("store")).unwrap();
        let repository =
            repository.with_indexers(cullet_query::indexers()).without_compaction_on_write();
        Store { engine: Engine::new(repository.clone(), limits), repository, folder }
    }

    /// Makes a dataset that is named as the stem of `file`.
    pub fn create(&self, file: &str, rows: impl AsRef<[u8]>) -> &Store {
        self.create_with(file, rows, |_| {})
    }

    pub fn create_with(
        &self,
        file: &str,
        rows: impl AsRef<[u8]>,
        choose: impl FnOnce(&mut CreateOptions),
    ) -> &Store {
        let mut options = CreateOptions::default();
        options.write.read.exact = true;
        choose(&mut options);
        let input = cullet_query::readable(Input::bytes(file, rows.as_ref()));
        self.repository.create(stem(file), input, &options).unwrap();
        self
    }

    pub fn create_keyed(&self, file: &str, rows: &str, key: &str) -> &Store {
        self.create_with(file, rows, |options| options.key = vec![key.to_owned()])
    }

    /// `properties` are those of a JSON Schema.
    pub fn create_typed(&self, file: &str, rows: &str, properties: &str) -> &Store {
        let schema = Schema::parse(&format!(r#"{{"properties": {properties}}}"#)).unwrap();
        self.create_with(file, rows, |options| options.schema = Some(schema))
    }

    /// Appends, upserts or redacts.
    pub fn change(
        &self,
        how: fn(&Repository, &str, Input<'_>, &WriteOptions) -> Result<Written>,
        file: &str,
        rows: &str,
    ) {
        let input = Input::bytes(file, rows.as_bytes());
        how(&self.repository, stem(file), input, &WriteOptions::default()).unwrap();
    }

    pub fn run(&self, sql: &str, options: &Options, format: Output) -> Result<Vec<u8>, SqlError> {
        let mut out = Vec::new();
        self.engine.write(sql, options, format, &mut out).map(|_| out)
    }

    #[track_caller]
    pub fn text(&self, sql: &str, options: &Options, format: Output) -> String {
        match self.run(sql, options, format) {
            Ok(bytes) => String::from_utf8(bytes).unwrap(),
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    #[track_caller]
    pub fn csv(&self, sql: &str) -> String {
        self.text(sql, &Options::default(), Output::Csv)
    }

    /// The rows of the result, without its header and with spaces between them.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> String {
        self.csv(sql).lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn refuses(&self, sql: &str, words: &str) {
        match self.run(sql, &Options::default(), Output::Csv) {
            Ok(csv) => panic!("{sql:.200} gave {}", String::from_utf8_lossy(&csv)),
            Err(error) => assert!(error.to_string().contains(words), "{sql:.200}: {error}"),
        }
    }
}

fn stem(file: &str) -> &str {
    file.rsplit_once('.').unwrap().0
}

/// Options under which no index or statistic is used.
pub fn plain_scan() -> Options {
    Options { without_indexes: true, ..Options::default() }
}
