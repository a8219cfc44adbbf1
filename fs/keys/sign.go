package keys

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"slices"
)

// digest keeps a signed statement from passing for anything else that the key signs.
func digest(statement []byte) []byte {
	sum := sha256.Sum256(slices.Concat([]byte("gfs statement\x00"), statement))
	return sum[:]
}

// Sign vouches for a statement that others pass on. It returns the program's
// certificate, and a signature.
func (k *Keys) Sign(statement []byte) (certificate, signature []byte, err error) {
	cert, _ := k.current()
	key, ok := cert.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, nil, errors.New("the certificate is not one from gfsctl keys issue")
	}
	signature, err = ecdsa.SignASN1(rand.Reader, key, digest(statement))
	return cert.Leaf.Raw, signature, err
}

// CheckMasterSigned fails unless a master signed the statement, with a
// certificate that is still good.
func (k *Keys) CheckMasterSigned(statement, certificate, signature []byte) error {
	cert, err := x509.ParseCertificate(certificate)
	if err != nil {
		return err
	}
	if _, err := k.verify([]*x509.Certificate{cert}, Master); err != nil {
		return err
	}
	if key, ok := cert.PublicKey.(*ecdsa.PublicKey); !ok || !ecdsa.VerifyASN1(key, digest(statement), signature) {
		return errors.New("the signature is wrong")
	}
	return nil
}
