# Speaks just enough ACP to misbehave. The argument says how. What it is sent goes into the file "received".
receive() { read -r line && printf '%s\n' "$line" >>received; }
answer() { echo '{"jsonrpc":"2.0","id":'"$1"',"result":'"$2"'}'; }
update() { echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{'"$1"'}}}'; }
report() { update '"sessionUpdate":"tool_call_update","toolCallId":"a","status":"'"$1"'","content":[{"type":"content","content":{"type":"text","text":"'"$2"'"}}]'; }
finish() {
	update '"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Finished."}'
	answer "$1" '{"stopReason":"end_turn"}'
}
ask() {
	echo '{"jsonrpc":"2.0","id":'"$1"',"method":"session/request_permission","params":{"sessionId":"s",' \
		'"toolCall":{"toolCallId":"a","kind":"execute","rawInput":{"command":"'"$2"'"}},' \
		'"options":[{"optionId":"yes","name":"","kind":"allow_once"},{"optionId":"no","name":"","kind":"reject_once"}]}}'
	receive
	case $line in
	*'"yes"'*) report completed made ;;
	*) report failed refused ;;
	esac
}

receive && answer 1 '{"protocolVersion":1}'
receive
answer 2 '{"sessionId":"s"}'
receive

case $1 in
ids)
	ask 0 'mkdir one'
	ask '"seven"' 'mkdir two'
	echo '{"jsonrpc":"2.0","id":8,"method":"terminal/juggle"}' && receive
	finish 3
	receive
	ask 0 'mkdir three'
	finish 4
	;;
denied)
	ask 0 'git push'
	ask 1 'gh pr create'
	finish 3
	;;
partials)
	update '"sessionUpdate":"tool_call","toolCallId":"a","status":"in_progress","kind":"execute","rawInput":{"command":"make"}'
	for n in $(seq 16000); do report in_progress "step $n;"; done
	until [ -e go-on ]; do sleep 0.1; done
	report completed made
	finish 3
	;;
esac
cat >/dev/null
