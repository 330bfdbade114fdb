package awssim

import (
	"encoding/json"
	"net/http"
	"path"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// CloudWatch takes JSON from the AWS CLI and CBOR from the Go SDK. Its operations see only JSON.
const cborProtocol = "rpc-v2-cbor"

var cborDecoder, _ = cbor.DecOptions{DefaultMapType: reflect.TypeFor[map[string]any]()}.DecMode()

func (r *request) isCBOR() bool { return r.header.Get("Smithy-Protocol") == cborProtocol }

func (r *request) readCBOR() {
	var document map[string]any
	_ = cborDecoder.Unmarshal(r.body, &document)
	r.action, r.body = path.Base(r.path), mustJSON(document)
}

func asCBOR(header http.Header, body element) element {
	var document map[string]any
	_ = json.Unmarshal([]byte(body), &document)
	encoded, _ := cbor.Marshal(document)
	header.Set("Smithy-Protocol", cborProtocol)
	header.Set("Content-Type", "application/cbor")
	header.Del("X-Amz-Crc32")
	return element(encoded)
}
