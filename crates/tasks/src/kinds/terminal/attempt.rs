//! One try at an exercise, reply by reply.

use std::mem::replace;
use std::path::Path;

use datapalate_data::{Conversation, Message, Role};

use super::action::Action;
use super::exercise::Exercise;
use super::machine::Machine;
use super::needs::Needs;
use super::shell::Shell;
use crate::Error;

pub struct Attempt<'a> {
    pub conversation: Conversation,
    /// From 0 to 1, once the attempt has ended.
    pub reward: Option<f64>,
    exercise: &'a Exercise,
    needs: &'a Needs,
    task_folder: &'a Path,
    turns: usize,
    /// Whether its last action said that the task is complete.
    has_claimed: bool,
    /// Begun at the first command. The shell comes first, so that it ends before its files go.
    session: Option<(Shell, Machine<'a>)>,
}

impl<'a> Attempt<'a> {
    pub fn new(exercise: &'a Exercise, needs: &'a Needs, task_folder: &'a Path) -> Self {
        let conversation = exercise.opening();
        Self {
            conversation,
            reward: None,
            exercise,
            needs,
            task_folder,
            turns: 0,
            has_claimed: false,
            session: None,
        }
    }

    /// Carries out a reply, and adds it and its outcome to the conversation.
    pub fn step(&mut self, reply: &str) -> Result<(), Error> {
        self.note(reply);
        let (mut outcome, claims) = match Action::parse(reply) {
            Ok(action) => (self.execute(&action)?, action.task_complete),
            Err(cause) => (format!("Not an action: {cause}"), false),
        };
        let (question, repeats) =
            (&self.exercise.confirmation, replace(&mut self.has_claimed, claims));
        let is_complete = claims && (repeats || question.is_empty());
        if claims && !is_complete {
            outcome += &format!("\n\n{question}");
        }
        self.conversation.messages.push(Message::new(Role::User, outcome));
        self.turns += 1;
        let is_stuck = self.session.as_ref().is_some_and(|(shell, _)| shell.is_over());
        if is_complete || is_stuck || self.turns >= self.exercise.turns {
            self.end()?;
        }
        Ok(())
    }

    /// Adds a reply to the conversation, with its reasoning apart as in the rows trained on.
    pub fn note(&mut self, reply: &str) {
        let parts =
            reply.trim_start().strip_prefix("<think>").and_then(|r| r.split_once("</think>"));
        let (reasoning, said) =
            parts.map_or(("", reply), |(reasoning, said)| (reasoning.trim(), said.trim()));
        let message =
            Message { reasoning: reasoning.into(), ..Message::new(Role::Assistant, said) };
        self.conversation.messages.push(message);
    }

    fn execute(&mut self, action: &Action) -> Result<String, Error> {
        let Exercise { folder, heading, shell_prompt, .. } = self.exercise;
        let (shell, _) = match &mut self.session {
            Some(session) => session,
            None => {
                let machine = Machine::new(folder, self.needs, self.task_folder)?;
                self.session.insert((machine.shell(shell_prompt)?, machine))
            }
        };
        action.commands.iter().try_for_each(|command| shell.run(command))?;
        Ok(format!("{heading}{}", shell.screen()))
    }

    /// Ends the shell, and runs the tests. As in Harbor, no reward counts as 0.
    pub fn end(&mut self) -> Result<(), Error> {
        let tested = self.session.take().map(|(shell, machine)| {
            drop(shell);
            machine.test().map(|verdict| verdict.reward).or_else(|error| {
                // If the tests start on fresh files, it is this attempt's that are in their way.
                let fresh = Machine::new(&self.exercise.folder, self.needs, self.task_folder)?;
                fresh.test().map(|_| None).map_err(|_| error)
            })
        });
        self.reward = Some(tested.transpose()?.flatten().unwrap_or(0.0));
        Ok(())
    }
}
