package keys

import (
	"errors"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Use says what a user's token opens.
type Use string

// The uses.
const (
	Gateway   Use = "gateway"
	Dashboard Use = "dashboard"
	S3        Use = "s3" // Its tokens are Credentials.
)

// recordToken notes a new token, so that it can be listed and revoked.
func (a *Authority) recordToken(use Use, user string, expires time.Time) (Principal, error) {
	h := Principal{Role: Client, Name: user, Serial: newSerial(), Expires: expires.UTC().Truncate(time.Second)}
	if err := h.Check(); err != nil {
		return h, err
	}
	h.Role = Role(use)
	return h, a.record(h)
}

// Token returns a JSON web token that names a user, and its record.
func (a *Authority) Token(use Use, user string, expires time.Time) (string, Principal, error) {
	h, err := a.recordToken(use, user, expires)
	if err != nil {
		return "", h, err
	}
	text, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.RegisteredClaims{
		ID: strconv.FormatUint(h.Serial, 10), Subject: user, Audience: jwt.ClaimStrings{string(use)}, ExpiresAt: jwt.NewNumericDate(h.Expires),
	}).SignedString(a.key)
	return text, h, err
}

// CheckToken returns the user that a token names. Its errors hold no part of it.
func (k *Keys) CheckToken(text string, use Use) (user string, expires time.Time, err error) {
	var claims jwt.RegisteredClaims
	_, err = jwt.ParseWithClaims(text, &claims, func(*jwt.Token) (any, error) { return k.authority.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Name}), jwt.WithAudience(string(use)), jwt.WithExpirationRequired())
	serial, _ := strconv.ParseUint(claims.ID, 10, 64)
	problem := ""
	switch {
	case text == "":
		problem = "a token is needed"
	case errors.Is(err, jwt.ErrTokenExpired):
		problem = "the token has expired"
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		problem = "the token is not for the " + string(use)
	case err != nil:
		problem = "the token is not one of this cluster's"
	case k.isRevoked(serial):
		problem = "the token is revoked"
	default:
		return claims.Subject, claims.ExpiresAt.Time, nil
	}
	return "", time.Time{}, errors.New(problem + "; get one with gfsctl keys token " + string(use))
}
