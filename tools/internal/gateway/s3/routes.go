package s3

import (
	"slices"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/s3api/controllers"
)

type (
	controller = controllers.S3ApiController
	serveFunc  func(controller, fiber.Ctx) (*controllers.Response, error)
)

// bodyKind says what a call's body is.
type bodyKind int

const (
	document        bodyKind = iota // It is XML, or empty.
	checkedDocument                 // It is XML, and must have a checksum.
	data                            // It is an object or a part, and is streamed.
)

// A call is one of S3's operations.
type call struct {
	name  string
	serve serveFunc // Nil if it is not implemented.
	body  bodyKind
}

// calls goes by the method, what the path names, the subresources in the order of their list below,
// and whether there is a source to copy.
var calls = map[string]call{
	"GET service":                         {"ListBuckets", controller.ListBuckets, document},
	"PUT bucket":                          {"CreateBucket", createBucket, document},
	"HEAD bucket":                         {"HeadBucket", controller.HeadBucket, document},
	"DELETE bucket":                       {"DeleteBucket", controller.DeleteBucket, document},
	"GET bucket location":                 {"GetBucketLocation", controller.GetBucketLocation, document},
	"GET bucket tagging":                  {"GetBucketTagging", sortingTags(controller.GetBucketTagging), document},
	"PUT bucket tagging":                  {"PutBucketTagging", controller.PutBucketTagging, checkedDocument},
	"DELETE bucket tagging":               {"DeleteBucketTagging", controller.DeleteBucketTagging, document},
	"GET bucket":                          {"ListObjects", controller.ListObjects, document},
	"GET bucket list-type":                {"ListObjectsV2", controller.ListObjectsV2, document},
	"GET bucket uploads":                  {"ListMultipartUploads", controller.ListMultipartUploads, document},
	"POST bucket delete":                  {"DeleteObjects", controller.DeleteObjects, checkedDocument},
	"GET object":                          {"GetObject", controller.GetObject, document},
	"GET object partNumber":               {"GetObject", controller.GetObject, document},
	"HEAD object":                         {"HeadObject", controller.HeadObject, document},
	"HEAD object partNumber":              {"HeadObject", controller.HeadObject, document},
	"PUT object":                          {"PutObject", controller.PutObject, data},
	"PUT object copy":                     {"CopyObject", controller.CopyObject, document},
	"DELETE object":                       {"DeleteObject", controller.DeleteObject, document},
	"GET object tagging":                  {"GetObjectTagging", sortingTags(controller.GetObjectTagging), document},
	"PUT object tagging":                  {"PutObjectTagging", controller.PutObjectTagging, checkedDocument},
	"DELETE object tagging":               {"DeleteObjectTagging", controller.DeleteObjectTagging, document},
	"POST object uploads":                 {"CreateMultipartUpload", controller.CreateMultipartUpload, document},
	"POST object uploadId":                {"CompleteMultipartUpload", controller.CompleteMultipartUpload, document},
	"GET object uploadId":                 {"ListParts", controller.ListParts, document},
	"DELETE object uploadId":              {"AbortMultipartUpload", controller.AbortMultipartUpload, document},
	"PUT object partNumber uploadId":      {"UploadPart", controller.UploadPart, data},
	"PUT object partNumber uploadId copy": {"UploadPartCopy", controller.UploadPartCopy, document},
}

var (
	subresources = []string{"delete", "list-type", "location", "partNumber", "tagging", "uploadId", "uploads"}
	// mayBeEmpty has the other parameters that clients send without a value.
	mayBeEmpty = []string{
		"", "continuation-token", "delimiter", "encoding-type", "key-marker", "marker", "part-number-marker", "prefix", "start-after", "upload-id-marker", "versionId",
	}
	notImplemented = call{name: "other"}
)

// route takes any other parameter without a value for a subresource that it does not know, since
// to ignore one would turn a call such as PUT ?acl into the overwriting of an object.
func (r *request) route() call {
	for name := range r.query {
		if r.query.Get(name) == "" && !slices.Contains(subresources, name) && !slices.Contains(mayBeEmpty, name) && !isAmazons(name) && !strings.HasPrefix(name, "response-") {
			return notImplemented
		}
	}
	words := []string{r.in.Method, "object"}
	if r.key == "" && r.bucket == "" {
		words[1] = "service"
	} else if r.key == "" {
		words[1] = "bucket"
	}
	for _, name := range subresources {
		if r.query.Has(name) {
			words = append(words, name)
		}
	}
	if r.header.Get("X-Amz-Copy-Source") != "" {
		words = append(words, "copy")
	}
	if found, ok := calls[strings.Join(words, " ")]; ok {
		return found
	}
	return notImplemented
}

func isAmazons(name string) bool { return strings.HasPrefix(strings.ToLower(name), "x-amz-") }

// features has the starts of the names of headers that ask for what gfs does not do, each with the values that ask for nothing.
var features = map[string][]string{
	"X-Amz-Acl":                    {"private", "bucket-owner-full-control"},
	"X-Amz-Grant-":                 nil,
	"X-Amz-Server-Side-Encryption": nil,
	"X-Amz-Copy-Source-Server-Side-Encryption": nil,
	"X-Amz-Object-Lock-":                       nil,
	"X-Amz-Bucket-Object-Lock-Enabled":         {"false"},
	"X-Amz-Storage-Class":                      {"standard"},
	"X-Amz-Website-Redirect-Location":          nil,
	"X-Amz-Write-Offset-Bytes":                 nil,
	"X-Amz-Expected-Bucket-Owner":              nil,
	"X-Amz-Source-Expected-Bucket-Owner":       nil,
}

// refuseFeatures keeps a client from believing that, say, its object has been encrypted.
func (r *request) refuseFeatures() error {
	for name, values := range r.header {
		for start, harmless := range features {
			if strings.HasPrefix(name, start) && values[0] != "" && !slices.Contains(harmless, strings.ToLower(values[0])) {
				return unsupported("the header " + name)
			}
		}
	}
	return refuseVersion(r.query.Get("versionId"))
}

func refuseVersion(id string) error {
	if id != "" && id != "null" {
		return unsupported("versions")
	}
	return nil
}
