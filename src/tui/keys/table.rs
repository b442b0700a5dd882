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
    pub const ALL: [Self; 8] = [
        Self::Task,
        Self::List,
        Self::Everywhere,
        Self::Diff,
        Self::Log,
        Self::Search,
        Self::Form,
        Self::Question,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Everywhere => "Moving about",
            Self::Task => "Deciding and steering",
            Self::List => "In the list",
            Self::Diff => "In the diff",
            Self::Log => "In the log",
            Self::Search => "After a search",
            Self::Form => "In a form",
            Self::Question => "When asked to confirm",
        }
    }
}

pub struct Binding {
    pub action: Action,
    pub context: Context,
    /// Its name under `[keys]`.
    pub name: &'static str,
    /// The default keys, separated by spaces.
    pub keys: &'static str,
    pub about: &'static str,
}

macro_rules! table {
    ($($context:ident { $($action:ident $name:literal $keys:literal $about:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        /// In the order of [`Action`].
        pub const TABLE: &[Binding] = &[$($(Binding {
            action: Action::$action,
            context: Context::$context,
            name: $name,
            keys: $keys,
            about: $about,
        },)*)*];
    };
}

table! {
    Task {
        New           "new"              "n"            "add a task"
        Approve       "approve"          "a"            "land the task, or approve its plan"
        Lessons       "lessons"          "m"            "choose lessons to keep, then land"
        Undo          "undo"             "u"            "take a landing back"
        Reject        "reject"           "r"            "send the task or its plan back"
        Rerun         "rerun"            "R"            "re-run a round, its review or its gate"
        Kill          "kill"             "x"            "stop the loop; its work is kept"
        Resume        "resume"           "C"            "carry on from where it stopped"
        MoreRounds    "more_rounds"      "+"            "carry on with more rounds or a note"
        Rescue        "rescue"           "H"            "apply a remedy to a thrashing loop"
        Decide        "decide"           "V"            "give later agents a ruling"
        Choose        "choose"           "A"            "compare attempts, and go on from another"
        Dismiss       "dismiss"          "D"            "dismiss or restore a finding or criterion"
        Discard       "discard"          "X"            "give the task up"
        Edit          "edit"             "e"            "edit the plan, the file or the worktree"
        Shell         "shell"            "!"            "open a shell in the worktree"
    }
    List {
        Mark          "mark"             "space"        "mark, to kill, resume or land together"
        MarkAll       "mark_all"         "*"            "mark every task that the filter shows"
        Sort          "sort"             "o"            "sort by need, age, name or cost"
    }
    Everywhere {
        Down          "down"             "j down"       "down"
        Up            "up"               "k up"         "up"
        HalfDown      "half_page_down"   "ctrl-d"       "half a page down"
        HalfUp        "half_page_up"     "ctrl-u"       "half a page up"
        PageDown      "page_down"        "pagedown ctrl-f" "a page down"
        PageUp        "page_up"          "pageup ctrl-b" "a page up"
        Top           "top"              "g home"       "to the start"
        Bottom        "bottom"           "G end"        "to the end; a log is then followed"
        Open          "open"             "enter"        "open the task, go to the line, or fold"
        Back          "back"             "esc"          "back out"
        NextTab       "next_tab"         "tab"          "next tab"
        PreviousTab   "previous_tab"     "backtab"      "previous tab"
        Diff          "diff"             "d"            "the diff"
        Log           "log"              "L"            "the log"
        Earlier       "earlier"          "< h left"     "an earlier round, attempt or step"
        Later         "later"            "> l right"    "a later round, attempt or step"
        NextTask      "next_task"        "J"            "next task"
        PreviousTask  "previous_task"    "K"            "previous task"
        NextWaiting   "next_waiting"     "."            "next task that needs you"
        Find          "find"             "/"            "filter the list; search a diff or log"
        Stats         "stats"            "S"            "statistics"
        NextTheme     "next_theme"       "T"            "try the next theme"
        Help          "help"             "?"            "every key"
        Repaint       "repaint"          "ctrl-l"       "draw the screen again"
        Suspend       "suspend"          "ctrl-z"       "suspend the dashboard"
        Quit          "quit"             "q ctrl-c"     "quit the dashboard"
    }
    Diff {
        Comment       "comment"          "c"            "comment on the line, for a rejection"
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
    Log {
        Prompt        "prompt"           "p"            "the step's exact prompt, or its log"
    }
    Search {
        NextMatch     "next_match"       "n"            "next match"
        PreviousMatch "previous_match"   "N"            "previous match"
    }
    Form {
        Send          "send"             "enter ctrl-s" "send the form"
        NewLine       "new_line"         "ctrl-j alt-enter" "start a new line"
        NextField     "next_field"       "tab"          "next field"
        PreviousField "previous_field"   "backtab"      "previous field"
        EditField     "edit_field"       "ctrl-g"       "write the field in your editor"
        Cancel        "cancel"           "esc ctrl-c"   "close the form"
    }
    Question {
        Yes           "yes"              "y"            "yes"
        No            "no"               "n q"          "no"
    }
}
