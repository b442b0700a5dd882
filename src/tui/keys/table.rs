//! The one key table. It feeds the bindings, the footer, the help, `[keys]` and the manual.

/// Where a key applies. The narrower context wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Everywhere,
    Task,
    List,
    Diff,
    Log,
    Search,
    Form,
    Question,
}

impl Context {
    /// For a key that was pressed elsewhere.
    pub fn place(self) -> &'static str {
        match self {
            Self::List => "in the list",
            Self::Diff => "in the diff",
            Self::Log => "in the log",
            _ => "after a search",
        }
    }
}

pub struct Binding {
    pub action: Action,
    pub context: Context,
    /// Its heading in the help.
    pub group: &'static str,
    /// Its name under `[keys]`.
    pub name: &'static str,
    /// The default keys, separated by spaces.
    pub keys: &'static str,
    pub about: &'static str,
}

macro_rules! table {
    ($($group:literal $context:ident { $($action:ident $name:literal $keys:literal $about:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        /// In the order of [`Action`].
        pub const TABLE: &[Binding] = &[$($(Binding {
            action: Action::$action,
            context: Context::$context,
            group: $group,
            name: $name,
            keys: $keys,
            about: $about,
        },)*)*];
    };
}

table! {
    "The essentials" Task {
        New           "new"              "n"            "add a task"
        Approve       "approve"          "a"            "land the task, or approve its plan"
        Reject        "reject"           "r"            "send the task or its plan back"
        Tell          "tell"             "M"            "message the agents, answer, or decide"
        Kill          "kill"             "x"            "stop the loop; its work is kept"
        Resume        "resume"           "C"            "carry on, or start a queued task now"
    }
    "The essentials" Everywhere {
        Open          "open"             "enter"        "open the task, go to the line, or fold"
        Diff          "diff"             "d"            "the diff"
        Log           "log"              "L"            "the log"
        Back          "back"             "esc"          "back out"
        NextWaiting   "next_waiting"     "."            "next task that needs you"
        Actions       "actions"          ":"            "find an action by name, and do it"
        Help          "help"             "?"            "every key"
        Quit          "quit"             "q ctrl-c"     "quit the dashboard"
    }
    "Helping a loop" Task {
        MoreRounds    "more_rounds"      "+"            "carry on with more rounds or a note"
        Rescue        "rescue"           "H"            "apply a remedy to a thrashing loop"
        Dismiss       "dismiss"          "D"            "dismiss or restore a finding or criterion"
        Rerun         "rerun"            "R"            "re-run a round, its review or its gate"
        Choose        "choose"           "A"            "compare attempts, and go on from another"
    }
    "Working by hand" Task {
        TakeOver      "takeover"         "O"            "take over, in the maker's own program"
        Edit          "edit"             "e"            "edit the plan, the file or the worktree"
        Shell         "shell"            "!"            "open a shell in the worktree"
    }
    "The backlog" Task {
        EditTask      "edit_task"        "E"            "change the text, criteria or priority"
        FollowUp      "task_from_finding" "N"            "make a task of the finding"
        Discard       "discard"          "X"            "give the task up"
    }
    "Landing" Task {
        CommitMessage "commit_message"   "W"            "write the commit message"
        Lessons       "lessons"          "m"            "choose lessons to keep, then land"
        Undo          "undo"             "u"            "undo a landing, or restore a discard"
    }
    "In the list" List {
        Mark          "mark"             "space"        "mark, to kill, resume or land together"
        MarkAll       "mark_all"         "*"            "mark every task that the filter shows"
        Sort          "sort"             "o"            "sort by need, age, name or cost"
        Fold          "fold"             "z"            "show or hide the ended tasks"
    }
    "In the diff" Diff {
        Comment       "comment"          "c"            "ask for a change, in the next rejection"
        Ask           "ask"              "Q"            "ask an agent about the line"
        NextHunk      "next_hunk"        "]"            "next hunk"
        PreviousHunk  "previous_hunk"    "["            "previous hunk"
        NextFile      "next_file"        "}"            "next file"
        PreviousFile  "previous_file"    "{"            "previous file"
        NextFinding   "next_finding"     "f"            "next finding"
        PreviousFinding "previous_finding" "F"          "previous finding"
        Evidence      "evidence"         "v"            "the next criterion's evidence"
        Scope         "scope"            "b"            "whole change, round, or since rejection"
        Split         "split"            "s"            "side by side or unified"
        Wrap          "wrap"             "w"            "wrap long lines"
        Files         "files"            "t"            "the list of files"
        Panel         "panel"            "i"            "criteria, questions and cautions"
        Left          "left"             "h left"       "scroll left"
        Right         "right"            "l right"      "scroll right"
    }
    "In the log" Log {
        Prompt        "prompt"           "p"            "the step's exact prompt, or its log"
    }
    "Searching" Everywhere {
        Find          "find"             "/"            "filter the list; search a diff or log"
    }
    "Searching" Search {
        NextMatch     "next_match"       "n"            "next match"
        PreviousMatch "previous_match"   "N"            "previous match"
    }
    "Moving about" Everywhere {
        Down          "down"             "j down"       "down"
        Up            "up"               "k up"         "up"
        HalfDown      "half_page_down"   "ctrl-d"       "half a page down"
        HalfUp        "half_page_up"     "ctrl-u"       "half a page up"
        PageDown      "page_down"        "pagedown ctrl-f" "a page down"
        PageUp        "page_up"          "pageup ctrl-b" "a page up"
        Top           "top"              "g home"       "to the start"
        Bottom        "bottom"           "G end"        "to the end; a log is then followed"
        NextTab       "next_tab"         "tab"          "next tab"
        PreviousTab   "previous_tab"     "backtab"      "previous tab"
        Earlier       "earlier"          "< h left"     "an earlier round, attempt or step"
        Later         "later"            "> l right"    "a later round, attempt or step"
        NextTask      "next_task"        "J"            "next task"
        PreviousTask  "previous_task"    "K"            "previous task"
    }
    "The dashboard itself" Everywhere {
        AllRepos      "all_repos"        "@"            "all your repositories, or just this one"
        Stats         "stats"            "S"            "statistics"
        NextTheme     "next_theme"       "T"            "try the next theme"
        Repaint       "repaint"          "ctrl-l"       "draw the screen again"
        Suspend       "suspend"          "ctrl-z"       "suspend the dashboard"
    }
    "In a form" Form {
        Send          "send"             "enter ctrl-s" "send the form"
        NewLine       "new_line"         "ctrl-j alt-enter" "start a new line"
        NextField     "next_field"       "tab"          "next field"
        PreviousField "previous_field"   "backtab"      "previous field"
        EditField     "edit_field"       "ctrl-g"       "write the field in your editor"
        Cancel        "cancel"           "esc ctrl-c"   "close the form"
    }
    "When asked to confirm" Question {
        Yes           "yes"              "y"            "yes"
        No            "no"               "n q"          "no"
    }
}
