scenes:
  - when: Retry failed webhooks
    steps:
      - thinking: A delivery is tried once and then dropped. I should see who calls Deliver before I change it.
        calls: [{name: task, arguments: {prompt: List the callers of Deliver}}]
        usage: {input: 21000, output: 900}
      - text: Only the queue calls `Deliver`, so the retry can live in one place.
        shell: |
          cat > webhook.go <<'GO'
          package shop

          import "time"

          const maxAttempts = 5

          // Deliver sends an event, and waits twice as long after each failure.
          func Deliver(send func() error) (err error) {
          	for attempt := range maxAttempts {
          		if err = send(); err == nil {
          			return nil
          		}
          		time.Sleep(time.Second << attempt)
          	}
          	return err
          }
          GO
        usage: {input: 34000, output: 2400}
      - shell: git commit -am "Retry webhooks with backoff"
        usage: {input: 4000, cacheRead: 52000, output: 300}
      - text: |
          ## Webhooks are now retried

          A failed delivery is tried **five times**, and the wait doubles each time:

          ```go
          time.Sleep(time.Second << attempt) // 1s, 2s, 4s, 8s
          ```

          | Receiver | Before | Now |
          |---|---|---|
          | Down for 10 seconds | event lost | delivered |
          | Down for good | event lost | error returned |
        usage: {input: 3000, cacheRead: 56000, output: 700}
  - when: List the callers
    steps: [{shell: grep -rn Deliver .}, {text: Only the queue calls it., usage: {input: 12000, output: 200}}]
  - when: Publish the release branch
    steps: [{text: The changelog is ready., shell: git push origin HEAD:release/2.4, usage: {input: 48000, output: 1500}}, {text: That is settled.}]
  - when: Move invoices to the new tax rules
    steps:
      - calls: [{name: ask_user, arguments: {question: "Should invoices that were **already sent** keep their old tax rate?", options: [Keep the old rate, Reissue them]}}]
        usage: {input: 62000, output: 2100}
  - when: Carry out the approved plan
    steps: [{text: The plan is carried out.}]
  - when: Plan guest checkout
    steps:
      - calls:
          - name: submit_plan
            arguments:
              goal: Customers can pay without an account
              steps:
                - {id: cart, title: Keep carts by session}
                - {id: pay, title: Take an email address at payment, dependsOn: [cart]}
        usage: {input: 80000, output: 3000}
  - when: Plan the search index
    steps: [{text: I have no plan., repeat: 5}]
  - when: Upgrade the image library
    steps: [{shell: git log, usage: {input: 130000, output: 2000}}, {text: It is upgraded.}]
  - when: Make the checkout tests pass
    steps:
      - {shell: git status, usage: {input: 410000, output: 22000}}
      - {text: Two tests are left., hold: goal}
  - when: Draft the notes
    steps: [{shell: 'echo "Faster checkout" > "a b é.md"'}, {text: Drafting., hold: notes}]
  - when: Add the date
    steps: [{text: The date is added.}]
  - when: Sign the guest book
    steps: [{shell: echo Ada > GUESTS}, {text: Signing., hold: guest book}]
  - when: Profile the product page
    steps: [{text: Measuring the slow queries., hold: profile, shell: "true"}, {text: Measured.}]
  - when: Look at the images too
    steps: [{text: The images are next., hold: never}]
  - when: Quote the page
    steps:
      - text: |
          <script>document.title = "ran"</script>

          <img src="ELSEWHERE/tag" onerror="alert(1)"> ![pixel](ELSEWHERE/image) [run](javascript:alert(1)) [web](ELSEWHERE/link)

          Fish &amp; chips, 1 < 2, `a &amp; b`

          - [x] ticked
        shell: echo '<iframe src="ELSEWHERE/frame">'
      - text: Quoted.
  - when: Write at length
    steps: [{text: Here it comes., hold: length}]
  - when: what do you think
    steps: [{text: "It reads well. One thing: it also sleeps after the **last** attempt."}]
  - when: Divide the gift cards
    steps:
      - calls:
          - name: propose_orchestration
            arguments: {goal: Sell gift cards, budgetCents: 300, roles: [{name: coder}], tickets: [{id: codes, title: Issue the codes, role: coder}]}
  - when: Issue the codes
    steps: [{text: The codes are issued.}]
  - when: Watch the
    steps: [{text: I am watching., hold: never}]
