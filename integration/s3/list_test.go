package s3test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// wantedListing is what S3 gives for a set of keys.
func wantedListing(keys []string, prefix, delimiter, after string) (want []string) {
	for _, key := range keys {
		rest, selected := strings.CutPrefix(key, prefix)
		if i := strings.Index(rest, delimiter); delimiter != "" && i >= 0 {
			key = prefix + rest[:i+len(delimiter)]
		}
		if selected && key > after {
			want = append(want, key)
		}
	}
	slices.Sort(want)
	return slices.Compact(want)
}

// listOld is list for the first kind of listing.
func (s *site) listOld(in s3.ListObjectsInput) (all []string) {
	for in.Bucket = new(bucket); len(all) < 10_000; {
		page := must(s.ListObjects(s.t.Context(), &in))
		if all, in.Marker = append(all, keysOf(page.Contents, page.CommonPrefixes)...), page.NextMarker; !*page.IsTruncated {
			break
		}
	}
	return all
}

func TestListingsAreInTheOrderOfWholeKeysAndEnd(t *testing.T) {
	s := newSite(t)
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	word := func(letters string, most int) (text string) {
		for range random.IntN(most + 1) {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	var keys []string
	for len(keys) < 60 { // A hyphen sorts before a slash, and a zero after it.
		key := "a" + word("aa--0//", 6)
		if _, err := s.tryPut(key, ""); err == nil {
			keys = append(keys, key)
		}
	}
	for range 150 {
		prefix, after, delimiter := word("aaa-0/", 3), word("aaa-0/", 5), []string{"", "", "/", "/", "-", "a/"}[random.IntN(6)]
		if random.IntN(2) == 0 {
			key := keys[random.IntN(len(keys))]
			prefix = key[:random.IntN(len(key)+1)]
		}
		size, want := new(int32(1+random.IntN(12))), wantedListing(keys, prefix, delimiter, after)
		got := s.list(s3.ListObjectsV2Input{Prefix: &prefix, Delimiter: &delimiter, StartAfter: &after, MaxKeys: size})
		old := s.listOld(s3.ListObjectsInput{Prefix: &prefix, Delimiter: &delimiter, Marker: &after, MaxKeys: size})
		if !slices.Equal(got, want) || !slices.Equal(old, want) {
			t.Fatalf("prefix %q, delimiter %q, after %q, in pages of %d:\n got %q\n and %q\nwant %q", prefix, delimiter, after, *size, got, old, want)
		}
	}
}

func TestAListingSeeksPastALargeGroup(t *testing.T) {
	s := newSite(t)
	client := s.cluster.ClientWith(fs.Config{Writeback: true})
	names := []string{"a", "c-1", "d"}
	for i := range 3000 {
		names = append(names, fmt.Sprint("b-", i))
	}
	for _, name := range names {
		cluster.Must(t, client.WriteFile(t.Context(), s.root+"/data/"+name, nil, 0o644))
	}
	cluster.Must(t, client.Close())
	equal(t, "the groups", fmt.Sprint(s.list(s3.ListObjectsV2Input{Delimiter: new("-")})), "[a b- c- d]")
	slices.Sort(names)
	equal(t, "the keys", fmt.Sprint(s.list(s3.ListObjectsV2Input{})), fmt.Sprint(names))
}

func TestNamesThatXMLCannotCarryAreListedAndPaged(t *testing.T) {
	s := newSite(t)
	names := []string{"a\x01", "a\r\n", "a +%", "a\xfe", "a\xff"}
	for _, name := range names {
		cluster.Must(t, os.WriteFile(s.dir+"/"+name, []byte(name), 0o644))
	}
	equal(t, "the count without encoding", len(s.listOld(s3.ListObjectsInput{MaxKeys: new(int32(1))})), len(names))
	var got []string
	for _, key := range s.list(s3.ListObjectsV2Input{MaxKeys: new(int32(1)), EncodingType: types.EncodingTypeUrl}) {
		got = append(got, must(url.QueryUnescape(key)))
		s.holds(got[len(got)-1], got[len(got)-1])
	}
	equal(t, "the keys", fmt.Sprintf("%q", got), fmt.Sprintf("%q", names))
}
