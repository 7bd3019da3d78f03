"""Finds the simple commands of a script.

The grammar gives the structure, but it is made for editors and differs from bash in places. So
the tree is checked against the text: whatever lies between two nodes must be blank, each word is
read again, and a here-document must end where bash ends it. A disagreement is `Unparsed`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pev.evidence.lazy_regex import regex
from pev.shell._command import RESERVED, Command, Redirect
from pev.shell._known_values import narrow
from pev.shell._limits import COMMAND_NESTING
from pev.shell._parser import Budget, parse
from pev.shell._words import Unparsed, Word, literal, read_arithmetic, read_document, read_word

if TYPE_CHECKING:
    from tree_sitter import Node

_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignments"}
_REDIRECTS = {"file_redirect", "herestring_redirect", "heredoc_redirect"}
_CHAINS = {"list", "pipeline", "negated_command"}
_BLOCKS = {
    *("program", "subshell", "compound_statement", "do_group", "while_statement"),
    *("if_statement", "elif_clause", "else_clause", "case_statement", "case_item"),
    *("for_statement", "function_definition", "c_style_for_statement"),
}
_STATEMENTS = _SIMPLE | _CHAINS | _BLOCKS
_STATEMENTS |= {"redirected_statement", "test_command", "variable_assignment"}
_OPERATORS = {"<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<&-", ">&-", "<<<"}
_AFTER_COMMAND = {"pipeline", "&&", "||", "comment"}
_TEST_OPERATORS = {"&&", "||", "(", ")", "<", ">"}
_EXPRESSIONS = {"unary_expression", "binary_expression", "parenthesized_expression"}
_ASSIGNMENT = regex(r"[A-Za-z_]\w*\+?=", re.A)
_DELIMITER = regex(r"""'([^'\\\n]+)'|"([^"\\$`\n]+)"|\\([\w.-]+)|([\w.-]+)""")
_CLOSING_TRIES = 8


def find_commands(source: str, budget: Budget, depth: int, found: list[Command]) -> None:
    """Append to `found`, which keeps what was read before any `Unparsed`."""
    root = parse(source, budget)
    walker = _Walker(f"{source}\n", root, budget, depth, found)
    walker.blank(0, root.start_byte)
    walker.visit(root)
    walker.blank(root.end_byte, len(source))
    if root.has_error:
        raise Unparsed("a syntax error")
    if (len(source) - len(source.rstrip("\\"))) % 2:
        raise Unparsed("a backslash at the end")
    for command in walker.certain:
        word = command.assignments[0]
        name, _, text = word.text.partition("=")
        value = word._replace(text=text, prefix=word.prefix.partition("=")[2])
        # An assignment does not expand file patterns, so such a value stays unknown.
        if not value.many:
            narrow(name, [value], found[found.index(command) + 1 :])


class _Walker:
    def __init__(
        self, source: str, root: "Node", budget: Budget, depth: int, found: list[Command]
    ) -> None:
        self.source = source
        self.root = root
        self.budget = budget
        self.depth = depth
        self.found = found
        self.certain: list[Command] = []
        """The bare assignments that hold for the rest of the script."""
        self.succeeded: tuple[Command, ...] = ()
        """The `cd` commands that `&&` has joined to the command that is being read."""
        self.latest: Command | None = None
        """The command before the next operator, if its success decides an `&&` there."""
        self.operator = ""
        self.loops = 0

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte]

    def add(self, command: Command) -> Command:
        self.budget.spend(segments=1)
        self.found.append(command)
        command.after, command.repeats = self.succeeded, self.loops > 0
        return command

    def note_operator(self, operator: str) -> None:
        if operator == "&&" and self.latest and self.latest.program in ("cd", "pushd", "popd"):
            self.succeeded += (self.latest,)
        elif operator not in ("&&", "|", "|&", "(", "{"):
            self.succeeded = ()
        self.operator, self.latest = operator, None

    def blank(self, start: int, end: int, blanks: str = " \t\n") -> bool:
        """Check the gap between two nodes, and tell whether it parts them."""
        gap = self.source[start:end].replace("\\\n", "")
        if gap.strip(blanks):
            raise Unparsed(f"{gap[:20]!r} between two words")
        return bool(gap)

    def read_script(self, text: str) -> None:
        find_commands(text, self.budget, self.depth + 1, self.found)

    def evaluation(self, text: str) -> None:
        self.budget.spend(chars=len(text))
        self.add(Command(text, [literal(text)], kind="evaluation"))

    def substitution(self, start: int, limit: int) -> int:
        token = self.root.descendant_for_byte_range(start + 1, start + 2)
        if token and token.type in ("$(", "<(", ">(") and token.end_byte == start + 2:
            node = token.parent
            if node and node.end_byte <= limit and self.source[node.end_byte - 1] == ")":
                outside = self.succeeded, self.latest, self.operator
                self.block(node.children)
                self.succeeded, self.latest, self.operator = outside
                return node.end_byte
        end = start
        for _ in range(_CLOSING_TRIES):
            if (end := self.source.find(")", end + 1, limit)) < 0:
                break
            inner = f"( {self.source[start + 2 : end]})"
            root = parse(inner, self.budget)
            if not root.has_error and [child.type for child in root.children] == ["subshell"]:
                self.read_script(inner)
                return end + 1
        raise Unparsed("a substitution")

    def visit(self, node: "Node", redirects: Sequence["Node"] = ()) -> None:
        self.depth += 1
        if self.depth > COMMAND_NESTING:
            raise Unparsed("it is nested too deeply")
        kind, children = node.type, node.children
        if kind in _SIMPLE:
            self.simple([*children, *redirects])
        elif kind == "variable_assignment":
            command = self.simple([node, *redirects])
            if command.assignments and not redirects and _always_runs(node):
                self.certain.append(command)
        elif kind == "redirected_statement":
            if children[0].type in _REDIRECTS:
                self.simple([*children, *redirects])
            else:
                self.visit(children[0], [*children[1:], *redirects])
        elif kind in _CHAINS:
            # Lists nest to the left, one level for each `&&`.
            while kind == children[0].type == "list":
                children[:1] = children[0].children
            # The grammar hangs the last command's redirects on the whole chain.
            self.block(children, redirects)
        else:
            self.compound(node, redirects)
        self.depth -= 1

    def block(self, nodes: Sequence["Node"], redirects: Sequence["Node"] = ()) -> list[Word]:
        """Visit the statements, and return the words that lie between them."""
        first, piped, end, words = len(self.found), False, None, []
        after_statement = False
        for node in nodes:
            start, kind, mark = node.start_byte, node.type, len(self.found)
            parted = end is None or self.blank(end, start)
            # A word ends only at a blank or an operator, and so does a keyword.
            if end and not parted and start < len(self.source):
                touching = {self.source[end - 1], self.source[start]}
                if not touching & set(" \t\n;&|()<>"):
                    raise Unparsed("two words run together")
            if kind == "comment":
                before = start
                while self.source.endswith("\\\n", 0, before):
                    before -= 2
                if self.source[max(before - 1, 0) : before] not in " \t\n;&|(" or "\n" in self.text(
                    node
                ):
                    raise Unparsed("a # that starts no comment")
            elif _is_misplaced(node, piped, self.source[end or start : start]):
                raise Unparsed("a syntax error")
            elif kind in _STATEMENTS:
                if after_statement:
                    self.note_operator("\n")
                self.visit(node, redirects if node is nodes[-1] else ())
                if piped:
                    for command in self.found[mark:]:
                        command.inputs += self.found[first:mark]
            elif kind in _REDIRECTS:
                self.simple([node])
            elif kind == "ERROR" or node.is_missing:
                raise Unparsed("a syntax error")
            elif node.is_named:
                words.append(read_word(self, start, node.end_byte))
            else:
                piped = kind in ("|", "|&")
                self.note_operator(kind)
            end = node.end_byte
            after_statement = kind in _STATEMENTS or (after_statement and kind == "comment")
        if redirects and nodes[-1].type not in _STATEMENTS:
            raise Unparsed("a redirect without a command")
        return words

    def compound(self, node: "Node", redirects: Sequence["Node"]) -> None:
        kind, children, first = node.type, node.children, len(self.found)
        types = [child.type for child in children]
        repeats = kind.endswith(("for_statement", "while_statement", "function_definition"))
        self.loops += repeats
        if kind == "test_command":
            self.test(node)
        elif kind not in _BLOCKS:
            raise Unparsed("a syntax error")
        elif "((" in types and "))" in types:
            close = types.index("))")
            read_arithmetic(self, children[types.index("((")].end_byte, children[close].start_byte)
            self.block(children[close:])
        else:
            if kind == "function_definition":
                name = self.text(children[types[0] == "function"])
                self.add(Command(self.text(node), [literal(f"{name}()")], kind="function"))
            elif kind == "for_statement":
                header = self.source[node.start_byte : children[1].end_byte]
                variable = literal(f"{self.text(children[1])}=")
                self.add(Command(header, assignments=[variable], kind="loop"))
            if types[:1] == ["for"]:
                self.loop(node)
            else:
                self.block(children)
        self.loops -= repeats
        if redirects:
            self.blank(node.end_byte, redirects[0].start_byte, " \t")
            inner = self.found[first:]
            carrier = self.simple(redirects)
            if carrier.words or carrier.assignments:
                raise Unparsed("words after a compound command")
            if commands := [command for command in inner if command.kind == "simple"]:
                self.found.remove(carrier)
                for command in commands:
                    command.redirects += carrier.redirects

    def loop(self, node: "Node") -> None:
        *header, body = node.children
        words = self.block(header)
        self.blank(header[-1].end_byte, body.start_byte)
        first = len(self.found)
        self.visit(body)
        narrow(self.text(header[1]), words[1:], self.found[first:])

    def test(self, node: "Node") -> None:
        command = self.add(Command(self.text(node)))
        double = node.children[0].type == "[["
        spans: list[list[int]] = []
        pending, joinable = node.children[::-1], False
        while pending:
            leaf = pending.pop()
            if leaf.type in _EXPRESSIONS:
                pending += leaf.children[::-1]
                continue
            operator = double and leaf.type in _TEST_OPERATORS
            blanks = " \t\n" if double else " \t"
            parted = not spans or self.blank(spans[-1][1], leaf.start_byte, blanks)
            if joinable and not parted and not operator:
                spans[-1][1] = leaf.end_byte
            else:
                spans.append([leaf.start_byte, leaf.end_byte])
            joinable = not operator
        for start, end in spans:
            text = self.source[start:end]
            bare = double and text in _TEST_OPERATORS
            word = literal(text) if bare else read_word(self, start, end, pattern=double)
            command.words.append(word)
        texts = [word.text for word in command.words]
        if double and (texts[0] != "[[" or "]]" in texts[:-1] or texts[-1] != "]]"):
            raise Unparsed("a [[ ]] test")

    def pieces(self, nodes: Sequence["Node"]) -> Iterator["Node"]:
        for node in nodes:
            if node.type in _REDIRECTS:
                yield from self.pieces(node.children)
            else:
                yield node

    def simple(self, nodes: Sequence["Node"]) -> Command:
        command = self.add(Command(""))
        first = len(self.found)
        pieces = list(self.pieces(nodes))
        document = [node for node in pieces if node.type in ("heredoc_body", "heredoc_end")]
        pieces = [node for node in pieces if node.type not in ("heredoc_body", "heredoc_end")]
        # What follows `<<END` on its line is inside the redirect's node.
        cut = next(
            (at for at, node in enumerate(pieces) if node.type in _AFTER_COMMAND), len(pieces)
        )
        own, rest = pieces[:cut], pieces[cut:]
        if not own:
            raise Unparsed("a syntax error")
        command.text = self.source[own[0].start_byte : own[-1].end_byte]
        delimiters = self.fill(command, own)
        if delimiters or document:
            if len(delimiters) != 1 or not document:
                raise Unparsed("a here-document")
            body = self.document(*delimiters[0], pieces[-1].end_byte, document[-1].end_byte)
            command.redirects.append(Redirect("<<", body))
        command.inputs += self.found[first:]
        self.latest = None if self.operator in ("||", "|", "|&", "!") else command
        if rest:
            mark = len(self.found)
            if not self.blank(own[-1].end_byte, rest[0].start_byte, " \t") and rest[0].is_extra:
                raise Unparsed("a # that starts no comment")
            if self.block(rest):
                raise Unparsed("words after the end of a command")
            if rest[0].type == "pipeline" or self.text(rest[0]) == "| ":
                for later in self.found[mark:]:
                    later.inputs.append(command)
        return command

    def fill(self, command: Command, pieces: Sequence["Node"]) -> list[tuple[str, str]]:
        """Read the words and redirects. Return each here-document's operator and delimiter."""
        tokens: list[tuple[int, int, Node | None]] = []
        for node in pieces:
            start, kind = node.start_byte, node.type
            joined = bool(tokens) and not self.blank(tokens[-1][1], start, " \t")
            joined = joined and tokens[-1][2] is None
            if kind in _OPERATORS or kind in ("<<", "<<-"):
                if joined and kind[0] != "&":
                    before = self.source[tokens[-1][0] : tokens[-1][1]]
                    if before.startswith("{") and before.endswith("}"):
                        raise Unparsed("a redirect that assigns a variable")
                    if before.isascii() and before.isdigit() and not _awaited(tokens):
                        tokens.pop()
                tokens.append((start, node.end_byte, node))
            elif kind == "subshell" or (kind == "variable_assignment" and _array(node)):
                tokens.append((start, node.end_byte, node))
            elif joined:
                tokens[-1] = (tokens[-1][0], node.end_byte, None)
            else:
                tokens.append((start, node.end_byte, None))

        delimiters, operator = [], ""
        for start, end, special in tokens:
            text = self.source[start:end]
            if start == end or (operator and special):
                raise Unparsed("a syntax error")
            if operator in ("<<", "<<-"):
                delimiters.append((operator, text))
            elif operator:
                command.redirects.append(Redirect(operator, read_word(self, start, end)))
            elif special is None:
                if not command.words and (text in RESERVED or text[0] == "#"):
                    raise Unparsed(f"the keyword {text}")
                assigns = not command.words and _ASSIGNMENT.match(text)
                words = command.assignments if assigns else command.words
                words.append(read_word(self, start, end))
            elif special.type == "subshell":
                if self.source[tokens[0][0] : start].rstrip() != "time":
                    raise Unparsed("a syntax error")
                self.visit(special)
            elif special.type == "variable_assignment":
                words = command.words or command.assignments
                words.append(self.array(special))
            operator = text if special and not special.is_named and text[-2:] != "&-" else ""
        if operator:
            raise Unparsed("a redirect without a target")
        return delimiters

    def array(self, node: "Node") -> Word:
        text, items = self.text(node), node.children[-1].children
        if not _ASSIGNMENT.match(text) or any(self.text(item)[:1] == "[" for item in items):
            raise Unparsed("an array with subscripts")
        self.block(items)
        return Word(text, text[: text.index("(")], dynamic=True)

    def document(self, operator: str, delimiter: str, after: int, end: int) -> Word:
        match = _DELIMITER.fullmatch(delimiter)
        start = self.source.find("\n", after) + 1
        if not match or not start:
            raise Unparsed("a here-document's delimiter")
        self.blank(after, start - 1, " \t")
        expands = match.lastindex == 4
        body = self.source[start:end]
        lines = (re.sub(r"(\\\\)|\\\n", r"\1", body) if expands else body).split("\n")
        if operator == "<<-":
            lines = [line.lstrip("\t") for line in lines]
        name = match[match.lastindex or 0]
        if lines[-1] != name or name in lines[:-1] or self.source[end : end + 1] not in "\n":
            raise Unparsed("where a here-document ends")
        stop = self.source.rfind("\n", 0, end) + 1
        return read_document(self, start, stop) if expands else literal(self.source[start:stop])


def _is_misplaced(node: "Node", piped: bool, gap: str) -> bool:
    """What the grammar takes in more places than bash does."""
    kind, within = node.type, node.parent.type if node.parent else ""
    if kind in (";;", ";"):
        return within != "case_item" if kind == ";;" else within == "case_statement"
    if "\n" in gap.replace("\\\n", ""):
        listed = within == "for_statement" and node.is_named and not node.is_extra
        if listed or (within == "case_item" and kind in (")", "|")):
            return True
    return piped and kind == "negated_command"


def _always_runs(node: "Node") -> bool:
    while (parent := node.parent) and parent.type == "list" and not node.prev_sibling:
        node = parent
    in_background = node.next_sibling is not None and node.next_sibling.type == "&"
    return parent is not None and parent.type == "program" and not in_background


def _array(assignment: "Node") -> bool:
    return assignment.children[-1].type == "array"


def _awaited(tokens: Sequence[tuple[int, int, "Node | None"]]) -> bool:
    """Whether the last token is the target of a redirect, as the 1 in `2>&1>log`."""
    return len(tokens) > 1 and (node := tokens[-2][2]) is not None and node.type in (">&", "<&")
