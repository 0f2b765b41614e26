package shaper_test

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// The engine inside a program, in virtual time: five packets arrive at once
// at a bucket that holds two of them and gains one every 10 ms.
func ExampleShaper() {
	config, err := policy.Parse("example", []byte(`
		[egress]
		rate = "800kbit"
		burst = 2000
		limit = 2000
		queue = "fifo"`))
	if err != nil {
		log.Fatal(err)
	}
	egress, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		log.Fatal(err)
	}
	s := shaper.New(egress, shaper.Options{})

	for id := range uint64(5) {
		p := s.NewPacket(1000)
		copy(p.Data, []byte{0x45, 0, 1000 >> 8, 1000 & 0xff}) // IPv4, 1000 bytes long
		p.ID = id
		s.Offer(0, p)
	}
	// A live program would sleep until wake, or until the next packet comes.
	for now := time.Duration(0); now != shaper.Never; {
		p, wake := s.Next(now)
		if now = wake; p != nil {
			fmt.Println("packet", p.ID, p.Verdict, "at", p.Departure)
			s.Release(p)
		}
	}
	// Output:
	// packet 0 sent at 0s
	// packet 1 sent at 0s
	// packet 4 dropped at 0s
	// packet 2 sent at 10ms
	// packet 3 sent at 20ms
}

// A gateway that serves ten requests a minute, in bursts of up to three, and answers the rest with 429.
func ExampleLimiter_httpGateway() {
	limiter, err := shaper.NewLimiter(policy.Meter{Rate: policy.Rate{Count: 10, Per: time.Minute}, Burst: 3})
	if err != nil {
		log.Fatal(err)
	}
	backend := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	gateway := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !limiter.Allow() {
			w.Header().Set("Retry-After", "6")
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return
		}
		backend.ServeHTTP(w, r)
	})

	for range 5 {
		response := httptest.NewRecorder()
		gateway.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Print(response.Code, " ", response.Body)
	}
	// Output:
	// 200 hello
	// 200 hello
	// 200 hello
	// 429 slow down
	// 429 slow down
}

// A bucket of 2,000 tokens starts empty and gains one each millisecond. Each
// second, up to 1,499 requests come at once. That is 750 a second on average,
// well under the rate, and yet some are refused: when the bucket has had no
// time to fill, or busy seconds follow each other.
func ExampleLimiter_JudgeAt() {
	limiter, err := shaper.NewLimiter(policy.Meter{Rate: policy.Rate{Count: 1, Per: time.Millisecond}, Burst: 2000, StartEmpty: true})
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for second := range time.Duration(600) {
		requests, refused := random.IntN(1500), 0
		for range requests {
			if limiter.JudgeAt(second*time.Second, 1) == policy.Red {
				refused++
			}
		}
		if refused > 0 {
			fmt.Printf("second %d: the last %d of %d refused\n", second, refused, requests)
		}
	}
	// Output:
	// second 0: the last 1154 of 1154 refused
	// second 2: the last 100 of 1176 refused
	// second 3: the last 194 of 1194 refused
	// second 50: the last 68 of 1242 refused
	// second 51: the last 338 of 1338 refused
	// second 58: the last 161 of 1453 refused
	// second 210: the last 406 of 1479 refused
	// second 306: the last 21 of 1426 refused
	// second 307: the last 286 of 1286 refused
	// second 308: the last 268 of 1268 refused
	// second 309: the last 98 of 1098 refused
	// second 396: the last 68 of 1410 refused
	// second 397: the last 7 of 1007 refused
	// second 398: the last 288 of 1288 refused
}
