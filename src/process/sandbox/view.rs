//! What a job sees of the disk: the system read-only, none of the user's own files, and what is let
//! in again.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Sandbox, real, variables};
use crate::process::{Access, Job};

/// Where people's files and the sockets of their services are.
const HIDDEN: &str = "/home /root /Users /Volumes /mnt /media /run";
const TEMPORARY: &str = "/tmp /var/tmp";
/// These name folders of the user's that may lie outside the home.
const HIDDEN_BY_NAME: &str = "TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME \
    XDG_RUNTIME_DIR CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME GH_CONFIG_DIR GNUPGHOME DOCKER_CONFIG";
/// A folder that holds one of these beside its `bin` is a toolchain, and nothing else.
const TOOLCHAIN_SIGNS: &str = "pyvenv.cfg conda-meta go.env lib/jrt-fs.jar";
/// Of any other folder, only these belong to its programs.
const BESIDE_BIN: &str = "bin include lib lib64 libexec";
/// No link in these leads to a hidden folder, and there are too many to follow.
const SYSTEM: &str = "/bin /sbin /usr/bin /usr/sbin";
const MAX_LINKS: usize = 8;

/// Of two for one path, the later holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Hidden,
    /// Empty, writable, and gone with the job.
    Temporary,
    Read,
    Write,
}

pub struct View {
    /// By real path. The nearest above a path holds for it.
    pub rules: BTreeMap<PathBuf, Sight>,
    /// Paths that were let in and lead elsewhere, with where to.
    links: BTreeMap<PathBuf, PathBuf>,
    /// A job can plant a link under these, so no path there lets anything in.
    written: Vec<PathBuf>,
}

impl View {
    pub fn of(sandbox: &Sandbox, job: &Job, home: &Path) -> Self {
        let mut view = Self {
            rules: BTreeMap::new(),
            links: BTreeMap::new(),
            written: Vec::new(),
        };
        let named = HIDDEN_BY_NAME.split_whitespace().filter_map(env::var_os);
        let hidden = (HIDDEN.split(' ').map(PathBuf::from))
            .chain(named.map(PathBuf::from))
            .chain(env::home_dir())
            .chain(sandbox.hidden.iter().cloned());
        let temporary = TEMPORARY.split(' ').map(|it| (it.into(), Sight::Temporary));
        for (folder, sight) in hidden.map(|it| (it, Sight::Hidden)).chain(temporary) {
            if folder.is_absolute() && folder.is_dir() && real(&folder).parent().is_some() {
                view.add(&folder, sight);
            }
        }
        let own = [home, &sandbox.caches];
        let written = Vec::from_iter(sandbox.write.iter().map(|it| &**it).chain(own));
        written.iter().for_each(|path| view.add(path, Sight::Write));
        match job.access {
            Access::ReadOnly => view.add(&job.cwd, Sight::Read),
            Access::Write => view.add(&job.cwd, Sight::Write),
        }
        view.written = Vec::from_iter(written.into_iter().chain([&*job.cwd]).map(Into::into));
        for path in &sandbox.read {
            if !view.may_be_planted(path) {
                view.add(path, Sight::Read);
            }
        }
        view.pin(&sandbox.pinned, &real(&job.cwd));
        view.show_toolchains(sandbox, job);
        view
    }

    pub fn sight(&self, path: &Path) -> Sight {
        let nearest = path.ancestors().find_map(|it| self.rules.get(it));
        nearest.copied().unwrap_or(Sight::Read)
    }

    /// Those that lie in a hidden folder, and so have to be made again.
    pub fn links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| {
            let mut above = link.ancestors().skip(1);
            self.sight(link) < Sight::Read && !above.any(|it| self.links.contains_key(it))
        })
    }

    fn may_be_planted(&self, path: &Path) -> bool {
        !path.is_absolute() || self.written.iter().any(|it| path.starts_with(it))
    }

    fn add(&mut self, path: &Path, sight: Sight) {
        let Ok(found) = path.canonicalize() else {
            return;
        };
        let is_plain = !path.iter().any(|part| part == "..");
        if found != path && sight >= Sight::Read && is_plain {
            self.links.insert(path.to_owned(), found.clone());
        }
        let rule = self.rules.entry(found).or_insert(sight);
        *rule = sight.max(*rule);
    }

    /// The folders above each get a rule too, which keeps them from being renamed.
    fn pin(&mut self, paths: &[PathBuf], workdir: &Path) {
        let sight = self.sight(workdir);
        let found = paths.iter().filter_map(|path| path.canonicalize().ok());
        for path in found.filter(|path| path.starts_with(workdir) && path != workdir) {
            for above in path.ancestors().skip(1).take_while(|it| *it != workdir) {
                self.rules.entry(above.to_owned()).or_insert(sight);
            }
            self.rules.insert(path, Sight::Read);
        }
    }

    fn show_toolchains(&mut self, sandbox: &Sandbox, job: &Job) {
        let set = job.env.iter().filter(|(name, _)| name == "PATH");
        let paths = Vec::from_iter(set.map(|it| it.1.clone()).chain(env::var_os("PATH")));
        let on_path = paths.iter().flat_map(env::split_paths);
        let folders = Vec::from_iter(on_path.chain(sandbox.programs.iter().cloned()));
        let is_system = |folder: &Path| SYSTEM.split(' ').any(|it| folder == Path::new(it));
        let with_links = (folders.iter()).filter(|it| !self.may_be_planted(it) && !is_system(it));
        let entries = with_links.flat_map(|it| fs::read_dir(it).into_iter().flatten().flatten());
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
        let search = paths.first().cloned();
        let program = job
            .argv
            .first()
            .and_then(|it| which::which_in(it, search, "/").ok());
        let words = job.argv.iter().map(PathBuf::from).filter(|it| it.is_file());
        let programs = Vec::from_iter(links.map(|it| it.path()).chain(words).chain(program));
        for folder in &folders {
            self.show_installation(folder, folder);
        }
        programs.into_iter().for_each(|it| self.show_program(it));
        let named = variables::with_paths(sandbox.has_network).collect::<Vec<OsString>>();
        let resolver = PathBuf::from("/etc/resolv.conf");
        for path in named.iter().flat_map(env::split_paths).chain([resolver]) {
            self.show(&path);
        }
    }

    /// With each link on the way to it.
    fn show_program(&mut self, mut path: PathBuf) {
        for _ in 0..MAX_LINKS {
            let Some(folder) = path.parent().filter(|_| !self.may_be_planted(&path)) else {
                return;
            };
            let folder = real(folder);
            self.show_installation(&path, &folder);
            let Ok(next) = fs::read_link(&path) else {
                return;
            };
            path = folder.join(next);
        }
    }

    /// `path` is `folder` or a program in it.
    fn show_installation(&mut self, path: &Path, folder: &Path) {
        if self.may_be_planted(path) {
            return;
        }
        let packages = folder.ancestors().filter(|it| it.ends_with("node_modules"));
        match (packages.last(), folder.parent()) {
            (Some(packages), _) => self.show(packages),
            (_, Some(prefix)) if folder.ends_with("bin") => {
                match TOOLCHAIN_SIGNS
                    .split(' ')
                    .any(|it| prefix.join(it).exists())
                {
                    true => self.show(prefix),
                    false => (BESIDE_BIN.split(' ')).for_each(|it| self.show(&prefix.join(it))),
                }
            }
            _ => {}
        }
        self.show(path);
    }

    /// Never all of a folder that is hidden by name, as the home is.
    fn show(&mut self, path: &Path) {
        let found = real(path);
        let is_hidden = |path: &Path| self.sight(path) < Sight::Read;
        if !self.may_be_planted(path)
            && self.rules.get(&found).is_none_or(|it| *it >= Sight::Read)
            && (is_hidden(path) || is_hidden(&found))
        {
            self.add(path, self.sight(&found).max(Sight::Read));
        }
    }
}
