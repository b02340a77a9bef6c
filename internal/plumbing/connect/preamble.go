package connect

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// preamble gives settings to each transaction of a connection that has no session of its own.
//
// It lies between pgx and the socket. It sends its statements ahead of a transaction's first, in
// the same round trip and the same transaction, and takes their replies out of the stream. So
// whatever takes a pool works behind a pooler as it is, goose included.
type preamble struct {
	in   *bufio.Reader
	out  io.Writer
	conn *pgconn.PgConn // nil while there is nothing to set

	// The settings, in each of the two protocols, and how many statements that takes.
	simple                     string
	extended                   []byte
	simpleCount, extendedCount int

	// unanswered counts the statements whose replies are still to be taken out.
	unanswered int
	// passing is what is left of a message that came among those replies, and is for pgx.
	passing int
}

// intercept puts a preamble, as yet empty, into the connection that config makes.
func intercept(config *pgconn.Config) *preamble {
	p, build := &preamble{}, config.BuildFrontend
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		p.in, p.out = bufio.NewReader(r), w
		return build(p, p)
	}
	return p
}

// begin has every transaction from now on start with local.
func (p *preamble) begin(conn *pgconn.PgConn, local values) error {
	// Outside a transaction block SET LOCAL writes a warning to the server's log, and the
	// extended protocol makes no block. But a SELECT would come too late for the isolation.
	var statements, calls []string
	for _, name := range local.names() {
		value := local[name]
		if name == isolation {
			name = "transaction_isolation"
			statements = append(statements, "set "+assignment(name, value))
		} else {
			calls = append(calls, fmt.Sprintf("pg_catalog.set_config('%s', '%s', true)", name, value))
		}
		p.simple += "set local " + assignment(name, value) + ";"
	}
	if len(calls) > 0 {
		statements = append(statements, "select "+strings.Join(calls, ", "))
	}
	var encoded bytes.Buffer
	messages := pgproto3.NewFrontend(nil, &encoded)
	for _, statement := range statements {
		messages.SendParse(&pgproto3.Parse{Query: statement})
		messages.SendBind(&pgproto3.Bind{})
		messages.SendExecute(&pgproto3.Execute{})
	}
	err := messages.Flush()
	p.extended, p.extendedCount, p.simpleCount = encoded.Bytes(), len(statements), len(local)
	if len(local) > 0 {
		p.conn = conn
	}
	return err
}

// sharesTransaction matches the statements that may follow others in one. VACUUM, CALL and their kind go as they are.
var sharesTransaction = regexp.MustCompile(`^(?i:[\s(]|--.*\n|/\*[^*]*\*/)*(?i:select|with|values|table|insert|update|delete|merge|begin)\b`)

// header is a message's type and its length, which counts itself.
const header = 5

// Write is given whole messages: all that pgx sends before it next reads.
func (p *preamble) Write(messages []byte) (int, error) {
	sent := messages
	if p.conn != nil && p.conn.TxStatus() == 'I' && len(messages) > header {
		switch kind, body := messages[0], messages[header:]; {
		case kind == 'Q' && sharesTransaction.Match(body):
			length := binary.BigEndian.AppendUint32([]byte{'Q'}, binary.BigEndian.Uint32(messages[1:])+uint32(len(p.simple)))
			sent, p.unanswered = slices.Concat(length, []byte(p.simple), body), p.simpleCount
		case kind == 'P' && body[0] == 0 && sharesTransaction.Match(body[1:]): // Parse, with no name
			sent, p.unanswered = slices.Concat(p.extended, messages), p.extendedCount
		}
	}
	if _, err := p.out.Write(sent); err != nil {
		// How much was written is unknown, so pgx must not take it for nothing.
		return 1, err
	}
	return len(messages), nil
}

func (p *preamble) Read(into []byte) (int, error) {
	for p.unanswered > 0 && p.passing == 0 {
		if err := p.takeReply(); err != nil {
			return 0, err
		}
	}
	if p.passing == 0 {
		return p.in.Read(into)
	}
	n, err := p.in.Read(into[:min(len(into), p.passing)])
	p.passing -= n
	return n, err
}

// takeReply drops the next message if it answers the preamble, and otherwise lets it pass.
func (p *preamble) takeReply() error {
	head, err := p.in.Peek(header)
	if err != nil {
		return err
	}
	kind, size := head[0], 1+int(binary.BigEndian.Uint32(head[1:]))
	switch kind {
	case '1', '2', 'D', 'C': // ParseComplete, BindComplete, DataRow, CommandComplete
		if _, err := p.in.Peek(size); err != nil {
			return err
		}
		if kind == 'C' {
			p.unanswered--
		}
		_, err = p.in.Discard(size)
	case 'E': // The server skips all that follows an error, which pgx takes for its statement's.
		p.unanswered = 0
	case 'N', 'S', 'A': // A notice, a parameter or a notification may come at any time.
		p.passing = size
	default:
		err = errors.New("the pooler answered out of turn")
	}
	return err
}
