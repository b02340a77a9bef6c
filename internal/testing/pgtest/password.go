package pgtest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// cheapenPassword stores the URL's password hashed once, as RFC 5802 lays out. Under the race
// detector the usual 4,096 rounds are most of a connection's cost, and on a busy machine make it time out.
func cheapenPassword(url string) error {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return err
	}
	sign := func(key []byte, message string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(message))
		return mac.Sum(nil)
	}
	salt, encode := rand.Text(), base64.StdEncoding.EncodeToString
	salted := sign([]byte(config.Password), salt+"\x00\x00\x00\x01")
	stored := sha256.Sum256(sign(salted, "Client Key"))
	return exec(url, fmt.Sprintf("alter role current_user password 'SCRAM-SHA-256$1:%s$%s:%s'",
		encode([]byte(salt)), encode(stored[:]), encode(sign(salted, "Server Key"))))
}
